import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { V1Pod } from "@kubernetes/client-node";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { CHECKOUT } from "../support/environment.js";
import { follow } from "../support/watcher.js";
import { realPool } from "./pool.js";

describe("the example of a hook, on real nodes", function () {
  this.timeout("6m");

  it("moves a StatefulSet's leader off each node before its drain", async () => {
    const hooks = { beforeDrain: [{ cronJob: "default/move-leader", timeout: "2m" as const }] };
    const { rig, apps, up } = await realPool({ hooks, drain: { loadBalancerDelay: "0s" } });
    const manifests = join(rig.dir, "quorum.yaml");
    const example = readFileSync(join(CHECKOUT, "examples/hooks/quorum.yaml"), "utf8");
    writeFileSync(manifests, example.replaceAll(/busybox:[\d.]+/g, "app"));
    await rig.kubectl("apply", "--filename", manifests);
    await apps.ready("quorum", 3);
    await rig.kubectl("create", "job", "elect", "--from=cronjob/move-leader");
    await rig.kubectl("wait", "--for=condition=Complete", "--timeout=2m", "job/elect");

    const lastRoles = new Map<string | undefined, string>();
    const stop = await follow<V1Pod>(rig.client, pathOf("pods"), "app=quorum", (pods) => {
      for (const { metadata, status } of pods) {
        const role = status?.containerStatuses?.[0]?.state?.terminated?.message;
        if (role) lastRoles.set(metadata?.uid, role.trim());
      }
    });
    await up(1);
    assert.deepEqual([...lastRoles.values()], ["follower", "follower", "follower"]);

    // Without the hook, the leader is among those that stop.
    await rig.kubectl("delete", "pods", "--selector=app=quorum");
    await stop();
    assert.deepEqual([...lastRoles.values()].slice(3).sort(), ["follower", "follower", "leader"]);
  });
});
