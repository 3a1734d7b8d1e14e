import assert from "node:assert/strict";
import { Simulator } from "../../sdk/simulator/index.js";
import { HOUR, MINUTE } from "../../sdk/spec/duration.js";
import { Annotation } from "../../sdk/spec/names.js";
import { watchGuarantees } from "../support/guarantees.js";
import { launch, OWNER, ZONE } from "../support/machines.js";

/** A pool of two admitted nodes, and a runner that the test steers by hand. */
async function pool() {
  const sim = new Simulator();
  const guarantees = watchGuarantees(sim, { pool: "web", size: 2, maxSurge: 1, maxUnavailable: 1 });
  const { cluster, machines } = sim.connect();
  await cluster.pools.create("web", {});
  const record = async (status: unknown) => cluster.pools.replaceStatus(sim.pools.get("web") ?? assert.fail(), status);
  const node = (name: string) => sim.plane.nodes.get(name);
  await record(["a", "b", "c", "d"]);
  for (const name of ["a", "b"]) await launch(sim, name);
  await sim.advance(MINUTE);
  for (const { name, id } of sim.cloud.machines) {
    await cluster.patchNode(node(name), { annotations: { [Annotation.admitted]: id } });
  }
  const cloud = machines(OWNER);
  return {
    ...{ sim, guarantees, cluster, record, node },
    cordon: (name: string) => cluster.patchNode(node(name), { unschedulable: true }),
    evict: (workload: string) => cluster.evict(sim.podsOf(workload).find((it) => it.ready) ?? assert.fail()),
    destroy: async (name: string) => sim.run(cloud.delete((await cloud.get({ name, zone: ZONE })) ?? assert.fail())),
  };
}

const BREACHES: [string, RegExp, (it: Awaited<ReturnType<typeof pool>>) => Promise<unknown>][] = [
  ["a machine over the surge", /Budget: d makes 4/, ({ sim }) => launch(sim, "c").then(() => launch(sim, "d"))],
  ["a cordon too many", /Budget: taking b/, ({ cordon }) => cordon("a").then(() => cordon("b"))],
  ["a create with no intent", /No leak: web-e was created/, ({ sim }) => launch(sim, "web-e")],
  [
    "an unknown outcome that is forgotten",
    /No leak: c was forgotten/,
    ({ sim, record }) => {
      sim.cloud.loseReplies();
      return launch(sim, "c").catch(() => record([]));
    },
  ],
  [
    "a machine deleted under a pod with a budget",
    /Workloads: .* without its budget/,
    async ({ sim, destroy }) => {
      sim.deploy({ name: "api", node: "a" });
      sim.addBudget({ name: "api", minAvailable: 1 });
      await sim.advance(MINUTE);
      await destroy("a");
    },
  ],
  [
    "the loss of a last ready pod",
    /Workloads: .* last ready pod/,
    async ({ sim, evict }) => {
      sim.deploy({ name: "api", replicas: 2 });
      await sim.advance(MINUTE);
      await evict("api");
      await evict("api");
    },
  ],
  [
    "the loss of a local volume that no pod is using",
    /Workloads: local volume/,
    ({ sim, destroy }) => {
      sim.deploy({ name: "search", kind: "StatefulSet", node: "a", volume: { local: true } });
      sim.scale("search", 0);
      return destroy("a");
    },
  ],
  ["a touch on a foreign node", /Ownership: other/, ({ sim, cordon }) => cordon(sim.addNode({ name: "other" }).name)],
  [
    "the undoing of someone else's cordon",
    /Ownership: someone else's cordon/,
    ({ sim, cluster, node }) => {
      sim.cordon("a");
      return cluster.patchNode(node("a"), { unschedulable: false });
    },
  ],
  ["a join token on record", /Secrets/, async ({ cluster, record }) => record(await cluster.issueJoinToken("c", HOUR))],
  [
    "a Node left behind",
    /No leak: node a has no machine/,
    ({ destroy, guarantees }) => destroy("a").then(() => guarantees.assertNoLeak()),
  ],
];

describe("the watcher of guarantees", () => {
  for (const [breach, message, commit] of BREACHES) {
    it(`catches ${breach}`, async () => {
      const it = await pool();
      await assert.rejects(
        commit(it).then(() => it.sim.advance(1)),
        message,
      );
    });
  }

  it("measures an orderly run", async () => {
    const { sim, guarantees, cordon, evict } = await pool();
    sim.deploy({ name: "api" });
    await cordon("a");
    for (let move = 0; move < 2; move++) await sim.advance(MINUTE).then(() => evict("api"));
    await sim.advance(MINUTE);
    guarantees.assertNoLeak();
    assert.deepEqual([guarantees.peakMachines, guarantees.fewestUsable, guarantees.moves.mostPerPod], [2, 1, 2]);
  });
});
