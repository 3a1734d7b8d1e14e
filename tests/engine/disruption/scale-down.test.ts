import assert from "node:assert/strict";
import * as fc from "fast-check";
import type { PoolMember } from "../../../sdk/engine/model/pool-member.js";
import { scaleDownOrder } from "../../../sdk/engine/disruption/scale-down-order.js";
import { Simulator } from "../../../sdk/simulator/index.js";
import { HOUR, MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { Annotation, TaintKey } from "../../../sdk/spec/names.js";
import { A, Scene } from "../../support/scene.js";
import {
  assertSettled,
  configured,
  cordoned,
  first,
  heldPod,
  OLD,
  recorded,
  request,
  times,
  untilGone,
} from "../../support/shorthand.js";

const second = fc.integer({ min: 1, max: 30 });
const rarely = <T>(value: fc.Arbitrary<T>) =>
  fc.oneof({ weight: 3, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary: value });
const anyFacts = fc.record({
  created: second,
  joined: fc.option(second, { nil: undefined }),
  tainted: rarely(second),
  annotation: rarely(fc.constantFrom("true", "false")),
  ready: fc.constantFrom("True" as const, "False" as const, "Unknown" as const),
  unschedulable: fc.boolean(),
});
type Facts = typeof anyFacts extends fc.Arbitrary<infer T> ? T : never;

/** The documented table: the row, and the time that age counts from. */
function placeOf({ created, joined, tainted, annotation, ready, unschedulable }: Facts): [number, number] {
  if (joined === undefined) return [3, created];
  if (tainted !== undefined) return [1, tainted];
  if (annotation === "true") return [2, joined];
  return [ready === "Unknown" ? 4 : ready === "False" ? 5 : unschedulable ? 6 : 7, joined];
}

const toBeDeleted = (at: number) => ({ key: TaintKey.toBeDeleted, value: String(at), effect: "NoSchedule" as const });

describe("the scale-down order", () => {
  it("follows the table for any machines, in whatever order they are listed", async () => {
    const blank = new Simulator().addNode({ name: "blank" });
    const memberOf = (
      { created, joined, tainted, annotation, ready, unschedulable }: Facts,
      index: number,
    ): PoolMember => {
      const place = { name: String(index), zone: A, revision: "" };
      const machine = { ...place, id: "", providerId: "", machineType: "", spot: false, createdAt: created * SECOND };
      const annotations = { ...(annotation && { [Annotation.delete]: annotation }) };
      const taints = tainted ? [toBeDeleted(tainted)] : [];
      const node = joined
        ? { ...blank, createdAt: joined * SECOND, ready, unschedulable, annotations, taints }
        : undefined;
      return { ...place, machine: { ...machine, state: "running" }, node, initialized: node !== undefined };
    };
    const property = fc.property(fc.array(anyFacts, { maxLength: 20, size: "max" }), (facts) => {
      const [members, places] = [facts.map(memberOf), facts.map(placeOf)];
      const order = scaleDownOrder(members);
      assert.deepEqual(
        order.map(({ member }) => places[Number(member.name)]),
        places.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]),
      );
      assert.deepEqual(scaleDownOrder(members.toReversed()), order);
    });
    await fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it("is the one in which a pool gives up its machines", async () => {
    const scene = await Scene.ready({ nodeCount: 7 });
    const order = scene.names.toReversed();
    const [tainted = "", marked = "", nodeless = "", unreachable = "", unready = "", shut = ""] = order;
    scene.sim.editNode(tainted, { taints: [toBeDeleted(1)] });
    request(scene, "delete", [marked]);
    scene.sim.deleteNode(nodeless);
    scene.sim.partition([unreachable]);
    scene.sim.partition([unready], "False");
    scene.sim.cordon(shut);
    const deleted = recorded(scene, "deleteMachine");
    scene.startController();
    for (let nodeCount = 6; nodeCount >= 0; nodeCount--) {
      scene.startUp({ nodeCount });
      // A marked node goes first even while others cannot serve.
      scene.guard.waive("floor");
      await scene.sim.until(() => scene.machines.length === nodeCount, HOUR);
    }
    assert.deepEqual(
      deleted.map((it) => it.machine.name),
      order,
    );
  });
});

describe("the delete annotation", () => {
  it("only marks a node, which takes pods until the pool shrinks", async () => {
    const scene = await Scene.ready();
    const marked = scene.names.slice(-1);
    scene.startController();
    request(scene, "delete", marked);
    await scene.sim.advance(HOUR);
    await scene.app("api", 3);
    assert.ok(scene.sim.podsOf("api").some((pod) => pod.node === first(marked)));
    await scene.up({ nodeCount: 2 });
    assertSettled(scene, times(2, OLD.version));
    assert.ok(!scene.names.includes(first(marked)));
  });

  it("means nothing once it is removed", async () => {
    const scene = await Scene.ready();
    const marked = scene.names.slice(-1);
    scene.startController();
    request(scene, "delete", marked);
    await scene.sim.advance(10 * MINUTE);
    request(scene, "delete", marked, null);
    await scene.up({ nodeCount: 1 });
    assert.deepEqual(scene.names, marked);
  });

  it("does not override a budget, which holds the scale-down open", async () => {
    const scene = await Scene.ready();
    const marked = scene.names.slice(-1);
    const release = await heldPod(scene, first(marked));
    scene.startController();
    request(scene, "delete", marked);
    assert.match(await scene.failingUp({ nodeCount: 2 }), /budget default\/held/);
    await scene.sim.advance(HOUR);
    assert.deepEqual([cordoned(scene), scene.machines.length], [marked, 3]);
    release();
    await untilGone(scene, marked);
  });

  it("picks the first to go when the count halves and the machines double, though replies are lost", async () => {
    const scene = await Scene.ready({ nodeCount: 6 });
    await scene.app("api", 6, { placement: { requests: { cpu: 3000 } } });
    const marked = scene.names.slice(-1);
    request(scene, "delete", marked);
    scene.sim.cloud.loseReplies(2, "delete");
    const [bought, deleted] = [recorded(scene, "createMachine"), recorded(scene, "deleteMachine")];
    await scene.up({ nodeCount: 3, ...configured({ machineType: "n2-standard-8" }) });
    assertSettled(scene, times(3, OLD.version));
    assert.deepEqual([first(deleted).machine.name, bought.length], [first(marked), 3]);
    assert.ok(first(bought).at < first(deleted).at && scene.guard.fewestUsable >= 3);
  });
});
