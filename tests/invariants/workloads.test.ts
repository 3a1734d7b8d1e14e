import assert from "node:assert/strict";
import type { WorkloadSpec } from "../../sdk/simulator/index.js";
import { HOUR } from "../../sdk/spec/duration.js";
import { Rig } from "./rig.js";

/** The workload's first pods are on node a, which is cordoned, and its replacement is there. */
async function draining(spec: Omit<WorkloadSpec, "name">, settings: object = {}) {
  const rig = await Rig.rolling(settings);
  await rig.run({ name: "app", node: "a", ...spec });
  await rig.add("c");
  await rig.cordon("a");
  return rig;
}

describe("the invariant of the workloads", () => {
  it("accepts pods that move one at a time", async () => {
    const rig = await draining({ replicas: 2 });
    for (let moves = 0; moves < 2; moves++) await rig.evict("app").then(() => rig.pass());
    await rig.remove("a");
  });

  it("catches a machine that is deleted under a pod with a budget", async () => {
    const rig = await draining({});
    rig.sim.addBudget({ name: "app", minAvailable: 1 });
    await rig.breaks(/disruptionBudget/, () => rig.remove("a"));
  });

  it("allows force from the drain's timeout, and no sooner", async () => {
    const [early, late] = [
      await draining({ kind: "Pod" }, { drain: { onTimeout: "force" } }),
      await draining({ kind: "Pod" }, { drain: { onTimeout: "force" } }),
    ];
    await early.breaks(/barePod/, () => early.remove("a"));
    await late.pass(HOUR);
    await late.remove("a");
  });

  for (const [what, spec, rule] of [
    ["a pod with a local volume", { volume: { local: true } }, /localData/],
    ["a pod that writes to its node's disk", { hostPaths: ["/data"] }, /localData/],
    ["a Job that asks to finish", { kind: "Job", safeToEvict: false }, /protectedJob/],
    ["a pod that no other node has room for", { placement: { requests: { cpu: 9000 } } }, /destination/],
  ] satisfies [string, Omit<WorkloadSpec, "name">, RegExp][]) {
    it(`catches the eviction of ${what}`, async () => {
      const rig = await draining(spec);
      await rig.breaks(rule, () => rig.evict("app"));
    });
  }

  it("knows that a cordoned node still counts in a hard spread", async () => {
    const selector = [{ key: "app", operator: "In" as const, values: ["app"] }];
    const spread = [
      { selector, topologyKey: "kubernetes.io/hostname", maxSkew: 1, honorAffinity: true, honorTaints: false },
    ];
    const rig = await Rig.rolling({ upgradeSettings: { maxUnavailable: "auto" } });
    await rig.run({ name: "app", replicas: 2, placement: { spread } });
    rig.sim.cordon(rig.readyPod("app").node ?? "");
    await rig.breaks(/destination/, () => rig.evict("app"));
  });

  it("catches the loss of a local volume on a machine whose Node was deleted", async () => {
    const rig = await draining({ kind: "StatefulSet", volume: { local: true } });
    rig.sim.deleteNode("a");
    await rig.pass();
    await rig.breaks(/localData.*local volume/, () => rig.remove("a"));
  });

  it("catches a machine that goes while its pod is shutting down", async () => {
    const rig = await draining({});
    await rig.evict("app");
    await rig.breaks(/shutdown/, () => rig.remove("a"));
  });

  it("catches a second pod of a StatefulSet going before the first is back", async () => {
    const rig = await draining({ kind: "StatefulSet", replicas: 3 });
    await rig.evict("app");
    await rig.breaks(/availability.*1 of 3/, () => rig.evict("app"));
  });

  it("lets a Deployment lose what its own rolling update would take, and no more", async () => {
    const rig = await draining({ replicas: 8 });
    for (let moves = 0; moves < 2; moves++) await rig.evict("app");
    await rig.pass(1);
    await rig.breaks(/availability.*5 of 8/, () => rig.evict("app"));
  });

  it("catches a released pod that goes before its successor is ready", async () => {
    const rig = await draining({ replicas: 8 }, { drain: { surgeReplicas: true } });
    const [pod = assert.fail()] = rig.sim.podsOf("app");
    await rig.sim.run(rig.cluster.releasePod(pod, "web"));
    await rig.breaks(/availability.*successor/, () => rig.sim.run(rig.cluster.evict(pod)));
  });

  it("catches a single replica that goes without its successor, although its budget allows it", async () => {
    const rig = await draining({}, { drain: { surgeSingleReplicas: true } });
    rig.sim.addBudget({ name: "app" });
    await rig.breaks(/availability.*successor/, () => rig.evict("app"));
  });
});
