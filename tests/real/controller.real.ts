import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { V1Pod } from "@kubernetes/client-node";
import { CONTROLLER, controllerManifests } from "../../components/controller-manifests.js";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { applyPool } from "../../sdk/runtime/pool/operations.js";
import { NAMESPACE } from "../../sdk/spec/names.js";
import { OWNERSHIP } from "../support/update.js";
import { watchUntil } from "../support/waiting.js";
import { isReady } from "../support/workloads.js";
import { realPool } from "./pool.js";
import { CONTROLLER_IMAGE } from "./rig/controller-image.js";

describe("the controller as a real pod, from the Dockerfile and the component's manifests", function () {
  this.timeout("6m");

  it("upgrades the pool that it runs on, and survives its own eviction", async () => {
    const nodeConfig = { machineType: "n2-standard-4", image: "with-controller" };
    const { rig, run, inputAt } = await realPool({ nodeCount: 2, nodeConfig });
    const { serviceAccount, clusterGrant, grants, deployment, budget } = controllerManifests({
      image: CONTROLLER_IMAGE,
    });
    const rights = [clusterGrant, ...grants].flatMap(({ role, binding }) => [role, binding]);
    const file = join(rig.dir, "controller.json");
    writeFileSync(
      file,
      JSON.stringify({ apiVersion: "v1", kind: "List", items: [serviceAccount, ...rights, deployment, budget] }),
    );
    await rig.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted");
    await rig.kubectl("apply", "--filename", file);
    const readyPods = () =>
      watchUntil(rig.client, pathOf("pods", { namespace: NAMESPACE }), {}, (pods: V1Pod[]) =>
        pods.length === 2 && pods.every(isReady) ? pods : undefined,
      );
    const [podsBefore, machinesBefore] = [await readyPods(), await rig.machines()];

    // This process only writes the pool. It runs no loop.
    await run((session) => applyPool(session, inputAt(1), OWNERSHIP));
    await rig.kubectl("wait", "--for=condition=Progressing", "--timeout=1m", "pnp/web");
    await rig.kubectl("wait", "--for=condition=Ready", "--timeout=4m", "pnp/web");

    const [pods, machines] = [await readyPods(), await rig.machines()];
    const isOld = ({ metadata }: V1Pod) => podsBefore.some((it) => it.metadata?.uid === metadata?.uid);
    const restarts = pods.map(({ status }) => status?.containerStatuses?.[0]?.restartCount);
    assert.deepEqual([pods.filter(isOld), restarts], [[], [0, 0]]);
    assert.deepEqual(
      machines.map(({ id }) => machinesBefore.some((it) => it.id === id)),
      [false, false],
    );
    const { stdout } = await rig.kubectl(
      "logs",
      "--namespace",
      NAMESPACE,
      "--tail=-1",
      "--selector",
      `app.kubernetes.io/name=${CONTROLLER}`,
    );
    assert.match(stdout, /"Leading"/);
    assert.doesNotMatch(stdout, /"level":"error"/);
  });
});
