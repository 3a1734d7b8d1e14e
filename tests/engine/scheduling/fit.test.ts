import assert from "node:assert/strict";
import { Packing } from "../../../sdk/engine/scheduling/fit.js";
import { selectorOf } from "../../../sdk/engine/scheduling/selector.js";
import { Simulator, type WorkloadSpec } from "../../../sdk/simulator/index.js";
import { Label } from "../../../sdk/spec/names.js";

const web = selectorOf({ app: "web" });
const nearWeb = (topologyKey: string) => [{ selector: web, namespaces: ["default"], topologyKey }];

/** Nodes a and b share a zone, and c is a C4 in another. The pod `web` runs on a. */
function cluster(spec: Partial<WorkloadSpec>, ...others: WorkloadSpec[]) {
  const sim = new Simulator();
  sim.addNode({ name: "a" });
  sim.addNode({ name: "b" });
  sim.addNode({ name: "c", zone: "us-central1-b", machineType: "c4-standard-4" });
  for (const workload of [{ name: "web", node: "a", ...spec }, ...others]) sim.deploy(workload);
  const packing = new Packing(sim.view);
  const pod = (workload = "web") => sim.podsOf(workload)[0] ?? assert.fail();
  const node = (name: string) => sim.plane.nodes.get(name);
  const misfits = (workload?: string) => ["a", "b", "c"].map((it) => packing.misfit(pod(workload), node(it)) ?? "fits");
  return { sim, packing, pod, node, misfits };
}

describe("fit", () => {
  it("does not count a pod against itself", () => {
    const placement = { requests: { cpu: 3000 }, hostPorts: ["TCP/80"], podAntiAffinity: nearWeb(Label.hostname) };
    assert.deepEqual(cluster({ placement }).misfits(), ["fits", "fits", "fits"]);
  });

  it("respects cordons and hard taints, but not soft ones", () => {
    const { sim, misfits } = cluster({});
    sim.editNode("a", { taints: [{ key: "k", value: "", effect: "PreferNoSchedule" }] });
    sim.editNode("b", { taints: [{ key: "k", value: "", effect: "NoSchedule" }] });
    sim.cordon("c");
    assert.deepEqual(misfits(), ["fits", "taint", "cordoned"]);
  });

  it("finds a host port taken", () => {
    const placement = { hostPorts: ["TCP/80"] };
    assert.deepEqual(cluster({ placement }, { name: "x", node: "b", placement }).misfits(), ["fits", "ports", "fits"]);
  });

  it("keeps a pod away from one that shuns it", () => {
    const shy = { name: "shy", node: "c", placement: { podAntiAffinity: nearWeb(Label.zone) } };
    assert.deepEqual(cluster({}, shy).misfits(), ["fits", "fits", "affinity"]);
  });

  it("follows a pod that it has placed elsewhere, and leaves the view alone", () => {
    const friend = { name: "friend", placement: { podAffinity: nearWeb(Label.zone) } };
    const { packing, pod, node, misfits } = cluster({}, friend);
    assert.deepEqual(misfits("friend"), ["fits", "fits", "affinity"]);
    packing.place(pod(), node("c"));
    assert.deepEqual(misfits("friend"), ["affinity", "affinity", "fits"]);
    assert.equal(pod().node, "a");
  });

  it("keeps a spread within its skew", () => {
    const spread = [{ selector: web, topologyKey: Label.zone, maxSkew: 1, honorAffinity: true, honorTaints: false }];
    assert.deepEqual(cluster({ replicas: 2, placement: { spread } }).misfits(), ["spread", "spread", "fits"]);
  });

  it("keeps a pod with its volume, and off a family that cannot attach it", () => {
    assert.deepEqual(cluster({ volume: {} }).misfits(), ["fits", "fits", "volume"]);
    assert.deepEqual(cluster({ volume: { local: true } }).misfits(), ["fits", "volume", "volume"]);
    const volume = { zone: "us-central1-b", diskType: "pd-balanced" };
    assert.equal(cluster({ volume }).misfits()[2], "diskType");
  });

  it("charges a node that is yet to come for its DaemonSets", () => {
    const agent = { name: "agent", kind: "DaemonSet", placement: { requests: { cpu: 1000 } } };
    const { packing, pod, node } = cluster({ placement: { requests: { cpu: 3000 } } }, agent);
    const future = { ...node("b"), name: "future" };
    packing.addNode(future);
    assert.equal(packing.misfit(pod(), future), "room");
  });

  it("places no pod with a constraint that it does not understand", () => {
    assert.equal(cluster({ placement: { unsupported: "resourceClaims" } }).misfits()[1], "unsupported");
  });
});
