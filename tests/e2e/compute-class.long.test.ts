import assert from "node:assert/strict";
import type { CoreV1Event, V1Node, V1Pod } from "@kubernetes/client-node";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { Annotation, Label } from "../../sdk/spec/names.js";
import { stopAsking } from "../leaks/support.js";
import { controllerAccount } from "../support/controller.js";
import { testSandbox } from "../support/sandbox.js";
import { computeClass, poolStack } from "../support/stack.js";
import { eventually, watchUntil } from "../support/waiting.js";
import { startWatcher } from "../support/watcher.js";
import { workloads } from "../support/workloads.js";
import { assertNothingLeft, assertRefused, nodesOf } from "./checks.js";

const BATCH = computeClass("batch", {
  description: "Cheap machines for batch work",
  priorities: [
    { machineType: "n2-standard-4", spot: true },
    { machineFamily: "c3" },
    { machineType: "n2d-standard-4" },
  ],
  whenUnsatisfiable: "DoNotScaleUp",
  activeMigration: { optimizeRulePriority: true },
  migrationLimits: { minNodeAge: "0s" },
});
const ASKING = { requests: { cpu: "1500m" }, spec: { nodeSelector: { [Label.computeClass]: "batch" } } };

describe("a compute class", () => {
  it("falls back while stock is out, migrates when it returns, and gives back what is not needed", async () => {
    const sandbox = await testSandbox();
    const { client } = sandbox;
    const apps = workloads(client);
    const stack = await poolStack(sandbox);
    const machines = async () => (await sandbox.machines()).map((it) => `${it.spot ? "spot " : ""}${it.machineType}`);
    const status = async (...args: string[]) => (await stack.nodepools("status", ...args).succeeds()).stdout;
    await sandbox.stock("n2", 0, { spot: true });
    await sandbox.stock("c3", 0);

    // These pods are older than the class, and `pulumi up` alone serves them.
    await apps.deploy("app", { ...ASKING, replicas: 2, wait: false, budget: { maxUnavailable: 1 } });
    await apps.untilPods("app", (pods) => pods.filter((pod) => pod.status?.conditions?.length).length === 2);
    stack.declare(BATCH);
    assert.match((await stack.up()).output, /toleration to 2 waiting pods[^]*Adding n2d-standard-4/);
    assert.deepEqual(await machines(), ["n2d-standard-4"]);
    await apps.ready("app", 2);

    assert.match(await status("batch"), /It costs \$0.169\/h at list prices: 100% on priorities\[2\]/);
    const planned = await stack.nodepools("plan", "batch", "--node-version", "1.33.4").succeeds();
    assert.match(planned.stdout, /It buys .* and removes 1 machine \(1 n2d-standard-4\)/);
    stack.declare(BATCH.replace('"priorities"', '"minimumCapacity":{"targetNodeCount":3},$&'));
    assert.match((await stack.preview()).output, /batch: +It buys \d machines[^]*at list prices/);
    stack.declare(BATCH.replace('"priorities"', '"nodePoolConfig":{"imageStreaming":{"enabled":true}},$&'));
    await assert.rejects(stack.preview(), /nodePoolConfig.imageStreaming is not honoured/);
    stack.declare(BATCH);

    const account = await controllerAccount(sandbox, stack);
    const controller = await account.start();
    await stack.kubectl("scale", "deployment/app", "--replicas=4");
    const pods = await apps.ready("app", 4);
    assert.match((await controller.get("/metrics")).text, /nodepools_class_rule_ratio\{class="batch",rule="2"\} 1/);
    assert.deepEqual(await machines(), ["n2d-standard-4", "n2d-standard-4"]);
    const why = /by priorities\[2\]\. Passed over priorities\[0\]: stockout.*priorities\[1\]: stockout/;
    await watchUntil(client, pathOf("events"), { fieldSelector: "reason=TriggeredScaleUp" }, (events: CoreV1Event[]) =>
      pods.every((pod) =>
        events.some((it) => it.involvedObject.uid === pod.metadata?.uid && why.test(it.message ?? "")),
      ),
    );
    const [all, one, json, pools] = await Promise.all([
      status(),
      status("batch"),
      status("class/batch", "--json"),
      status("--json"),
    ]);
    assert.match(all, /^POOL [^]*^CLASS .*\nbatch /m);
    assert.match(one, /Cheap machines for batch work[^]* 2 +n2d-standard-4 +the class[^]*Latest decisions/);
    assert.match(JSON.parse(json).decisions.join("\n"), why);
    assert.ok(JSON.parse(pools).every((pool: object) => "paused" in pool));
    await assertRefused(stack.nodepools("status", "typo"), /no pool or compute class typo.*class\/batch/);

    const watcher = await startWatcher(sandbox);
    await sandbox.stock("n2", null, { spot: true });
    await eventually(async () => String(await machines()) === "spot n2-standard-4,spot n2-standard-4");
    await apps.ready("app", 4);
    const { fewestReady, machines: counts } = await watcher.stop();
    assert.deepEqual([fewestReady.app, counts], [3, { fewest: 2, most: 3 }]);

    await client.delete(pathOf("deployments", { namespace: "default", name: "app" }));
    await watchUntil(client, pathOf("nodes"), {}, (nodes: V1Node[]) =>
      nodes.every(({ metadata }) => metadata?.annotations?.[Annotation.underusedSince]),
    );
    await stack.kubectl(
      "annotate",
      "node",
      "--all",
      "--overwrite",
      `${Annotation.underusedSince}=2020-01-01T00:00:00Z`,
    );
    await watchUntil(client, pathOf("nodepools"), {}, (left) => !left.length);
    assert.deepEqual([await machines(), await nodesOf(sandbox)], [[], []]);
    await watchUntil(client, pathOf("computeclasses"), {}, ([it]: V1Pod[]) => it?.status?.phase === "Ready");
    await stack.preview("--expect-no-changes");

    // With a node to remove, and the controller still at work.
    await apps.deploy("last", { ...ASKING, replicas: 1 });
    await stopAsking(sandbox, "last");
    await stack.destroy();
    await assertNothingLeft(sandbox);
    const kinds = ["mutating", "validating"].flatMap((it) => [
      `${it}admissionpolicies`,
      `${it}admissionpolicybindings`,
    ]);
    assert.equal(await stack.kubectl("get", [...kinds, "computeclasses"].join(), "-o", "name"), "");
    assert.deepEqual(
      (await account.requests()).filter(({ code }) => code === 403),
      [],
    );
    assert.doesNotMatch((await controller.kill("SIGTERM")).output, /"level":"error"/);
  });
});
