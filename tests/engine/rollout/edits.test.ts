import assert from "node:assert/strict";
import type { Phase } from "../../../sdk/engine/model/pool-record.js";
import { HOUR } from "../../../sdk/spec/duration.js";
import type { PoolInput } from "../../../sdk/spec/pool.js";
import { B, Scene } from "../../support/scene.js";
import { assertSettled, OLD, times } from "../../support/shorthand.js";
import { caughtIn, type Strategy } from "./moments.js";

const THIRD = { version: "1.34.2" };

const MOMENTS: [Strategy, Phase][] = [
  ["surge", "Surging"],
  ["surge", "RollingBack"],
  ["surge", "RolledBack"],
  ["blue-green", "CreatingGreen"],
  ["blue-green", "CordoningBlue"],
  ["blue-green", "DrainingBlue"],
  ["blue-green", "Soaking"],
  ["blue-green", "DeletingBlue"],
  ["blue-green", "RollingBack"],
  ["blue-green", "RolledBack"],
  ["short-lived", "Converging"],
];

const EDITS: [string, Partial<PoolInput>][] = [
  ["a revert", OLD],
  ["a third revision", THIRD],
  ["growth", { nodeCount: 5 }],
  ["a shrink", { nodeCount: 2 }],
  ["a move to another zone", { nodeLocations: [B] }],
  ["a change to surge with a third revision", { ...THIRD, upgradeSettings: {} }],
];

for (const [strategy, phase] of MOMENTS) {
  describe(`an edit while ${strategy} is in phase ${phase}`, () => {
    for (const [what, edit] of EDITS) {
      it(`ends right after ${what}`, async () => {
        const { scene, old, up } = await caughtIn(strategy, phase);
        up?.stop();
        // What the stopped run had already sent is judged by the limits that it ran under.
        await scene.sim.advance(5 * scene.sim.settings.latency);
        const edited = scene.startUp(edit);

        // An operator's rollback stands until the program names another revision.
        if (phase.startsWith("Roll") && !edit.version) {
          assert.match(await scene.failure(edited), /rolled back at an operator's command/);
          assert.deepEqual(scene.versions, times(scene.input.nodeCount ?? 0, OLD.version));
          return scene.guard.assertNoLeak();
        }
        await scene.sim.run(edited.done);
        if (strategy === "short-lived") {
          await scene.sim.advance(7 * HOUR);
          await scene.up();
        }
        assertSettled(scene, times(scene.input.nodeCount ?? 0, scene.input.version));
        if (edit === OLD && strategy === "blue-green" && phase !== "DeletingBlue") assert.deepEqual(scene.names, old);
      });
    }
  });
}

describe("a shrink of more nodes than may drain at once", () => {
  it("is not done until the last has gone", async () => {
    const scene = await Scene.ready({ nodeCount: 4, upgradeSettings: { maxParallel: 1 } });
    await scene.up({ nodeCount: 1 });
    assertSettled(scene, [OLD.version]);
  });
});

describe("a third revision", () => {
  for (const [strategy, phase] of [
    ["surge", "Surging"],
    ["blue-green", "Soaking"],
  ] as const) {
    it(`that fails in ${strategy} rolls back to the first, the last that was healthy`, async () => {
      const { scene, up } = await caughtIn(strategy, phase);
      up?.stop();
      scene.sim.cloud.behave(({ template }) => ({ neverJoins: template.version === THIRD.version }));
      assert.match(await scene.failingUp(THIRD), /health gate failed.*rolled back/);
      assert.deepEqual(scene.versions, times(3, OLD.version));
    });

    it(`does not undo an operator's pause of ${strategy}`, async () => {
      const { scene } = await caughtIn(strategy, phase);
      await scene.command("pause");
      assert.match(await scene.failingUp(THIRD), /paused at an operator's command/);
      assert.ok(!scene.versions.includes(THIRD.version));
      await scene.command("resume");
      await scene.up();
      assertSettled(scene, times(3, THIRD.version));
    });
  }
});
