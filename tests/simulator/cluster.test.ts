import assert from "node:assert/strict";
import { Unreachable } from "../../sdk/runtime/ports.js";
import { Simulator } from "../../sdk/simulator/index.js";
import { DAY, HOUR, MINUTE, SECOND } from "../../sdk/spec/duration.js";

function twoNodes() {
  const sim = new Simulator();
  for (const name of ["a", "b"]) sim.addNode({ name });
  const runner = sim.connect();
  const pod = (workload: string, index = 0) => sim.podsOf(workload)[index] ?? assert.fail("no such pod");
  const evict = async (workload: string, index = 0) => (await runner.cluster.evict(pod(workload, index))).kind;
  return { sim, runner, pod, evict };
}

describe("simulated time", () => {
  it("fires timers in order, and skips cancelled ones", async () => {
    const sim = new Simulator();
    const fired: number[] = [];
    for (const days of [5, 1, 7, 3, 8, 2]) sim.clock.after(days * DAY, () => fired.push(days));
    sim.clock.after(4 * DAY, () => fired.push(4))();
    await sim.advance(7 * DAY);
    assert.deepEqual(fired, [1, 2, 3, 5, 7]);
    assert.equal(sim.elapsed, 7 * DAY);
  });

  it("fails a wait that nothing can end", () =>
    assert.rejects(new Simulator().run(new Promise(() => {})), /Nothing is left to happen/));

  it("fails the run, not the runner's call, when an observer throws", async () => {
    const { sim, runner } = twoNodes();
    sim.onStep(() => assert.fail("broken"));
    await runner.cluster.pools.create("web", {});
    await assert.rejects(sim.advance(1), /broken/);
  });
});

describe("a simulated cluster", () => {
  it("fills the emptiest node first, and a soft-tainted one last", () => {
    const { sim } = twoNodes();
    sim.addNode({ name: "c", taints: [{ key: "old", value: "", effect: "PreferNoSchedule" }] });
    sim.deploy({ name: "web", replicas: 7, placement: { requests: { cpu: 1500 } } });
    const placed = sim.podsOf("web").map((pod) => pod.node);
    assert.deepEqual(placed, ["a", "b", "a", "b", "c", "c", undefined]);
  });

  it("refuses an eviction until the last one's successor is ready", async () => {
    const { sim, runner, pod } = twoNodes();
    sim.deploy({ name: "web", replicas: 3 });
    sim.addBudget({ name: "web", maxUnavailable: 1 });
    await sim.advance(MINUTE);
    const [first, second] = [pod("web", 0), pod("web", 1)];
    const evict = async (it: typeof first) => (await runner.cluster.evict(it)).kind;
    assert.deepEqual([await evict(first), await evict(second)], ["evicted", "budget"]);
    await sim.advance(sim.settings.podStart);
    assert.equal(await evict(second), "evicted");
  });

  it("refuses a running pod that two budgets cover, but not a pending one", async () => {
    const { sim, evict } = twoNodes();
    sim.deploy({ name: "web", replicas: 2 });
    for (const name of ["one", "two"]) sim.addBudget({ name, selector: { app: "web" } });
    assert.equal(await evict("web"), "evicted");
    await sim.advance(MINUTE);
    assert.equal(await evict("web"), "refused");
  });

  it("evicts unready pods from an unhealthy application only under AlwaysAllow", async () => {
    const { sim, evict } = twoNodes();
    sim.deploy({ name: "api", replicas: 2, neverReady: true });
    sim.addBudget({ name: "api", minAvailable: 1 });
    await sim.advance(MINUTE);
    assert.equal(await evict("api"), "budget");
    sim.addBudget({ name: "api", minAvailable: 1, unhealthyPodEvictionPolicy: "AlwaysAllow" });
    assert.equal(await evict("api"), "evicted");
  });

  it("spends the budget for two minutes on an eviction with a stale UID", async () => {
    const { sim, runner, pod, evict } = twoNodes();
    sim.deploy({ name: "db", kind: "StatefulSet", replicas: 3 });
    sim.addBudget({ name: "db" });
    const stale = pod("db");
    sim.deletePod(stale.name);
    await sim.advance(MINUTE);
    assert.equal((await runner.cluster.evict(stale)).kind, "gone");
    assert.equal(await evict("db"), "budget");
    await sim.advance(2 * MINUTE);
    assert.equal(await evict("db"), "evicted");
  });

  it("starts a moved pod only once its disk has left the old node", async () => {
    const { sim, pod, evict } = twoNodes();
    sim.deploy({ name: "db", kind: "StatefulSet", node: "a", volume: { detach: 40 * SECOND } });
    await sim.advance(MINUTE);
    sim.cordon("a");
    await evict("db");
    await sim.until(() => pod("db").node === "b" && pod("db").ready);
    assert.equal(sim.elapsed, MINUTE + (5 + 40 + 10) * SECOND);
  });

  it("leaves the pods of an unreachable node terminating until it returns", async () => {
    const { sim } = twoNodes();
    sim.deploy({ name: "web", node: "a" });
    sim.deploy({ name: "agent", kind: "DaemonSet" });
    const heal = sim.partition(["a"]);
    await sim.advance(HOUR);
    assert.equal(sim.podsOf("web").length, 2);
    heal();
    await sim.advance(MINUTE);
    assert.equal(sim.view.pods.all().filter((it) => it.ready).length, 3);
    assert.equal(sim.view.pods.all().length, 3);
  });

  it("carries on from a copy of a cluster, and leaves the original alone", async () => {
    const { sim, pod } = twoNodes();
    sim.deploy({ name: "db", kind: "StatefulSet", replicas: 2, volume: {} });
    sim.addBudget({ name: "db" });
    await sim.advance(MINUTE);
    const copy = new Simulator({ start: sim.clock.now() });
    copy.load(sim.view);
    const { cluster } = copy.connect();
    assert.equal((await cluster.evict(pod("db"))).kind, "evicted");
    assert.equal((await cluster.evict(pod("db", 1))).kind, "budget");
    await copy.advance(MINUTE);
    assert.equal(copy.view.pdbs.get("default/db")?.allowed, 1);
    assert.equal(pod("db").deletingAt, undefined);
  });
});

describe("a simulated runner", () => {
  it("hears nothing more once killed, though its last write stands", async () => {
    const { sim, runner } = twoNodes();
    runner.intercept((_, proceed) => proceed().finally(runner.kill));
    runner.clock.after(SECOND, () => assert.fail("a dead runner woke"));
    await assert.rejects(sim.run(runner.cluster.pools.create("web", {})), /Nothing is left/);
    assert.ok(sim.pools.has("web"));
  });

  it("gets its overdue timers when it resumes", async () => {
    const { sim, runner } = twoNodes();
    const woken: number[] = [];
    runner.clock.after(SECOND, () => woken.push(sim.elapsed));
    const resume = runner.suspend();
    await sim.advance(HOUR);
    resume();
    assert.deepEqual(woken, [HOUR]);
  });

  it("sees a frozen cluster while it is blind", async () => {
    const { sim, runner } = twoNodes();
    const watch = await runner.cluster.watch(() => {});
    const restore = sim.blind();
    sim.addNode({ name: "c" });
    assert.ok(watch.syncError() && !watch.view.nodes.get("c"));
    await assert.rejects(runner.cluster.podsOn("a"), Unreachable);
    restore();
    assert.ok(!watch.syncError() && watch.view.nodes.get("c"));
  });
});
