import assert from "node:assert/strict";
import type { Phase } from "../../../sdk/engine/model/pool-record.js";
import { HOUR, MINUTE } from "../../../sdk/spec/duration.js";
import { type Verb, VERBS } from "../../../sdk/spec/stored.js";
import { Scene } from "../../support/scene.js";
import {
  assertSettled,
  blueGreen,
  cordoned,
  first,
  heldPod,
  NEW,
  OLD,
  recorded,
  times,
  untilCordon,
} from "../../support/shorthand.js";
import { caughtIn, type Strategy } from "./moments.js";

/** The commands that each phase takes, and those that it takes once paused. All others are refused. */
const TABLE: [Strategy, Phase, running: Verb[], paused?: Verb[]][] = [
  ["surge", "Ready", []],
  ["surge", "Surging", ["pause", "cancel", "rollback"], ["resume", "rollback"]],
  ["surge", "RollingBack", ["pause", "cancel"], ["resume"]],
  ["surge", "RolledBack", ["resume"]],
  ["blue-green", "CreatingGreen", ["pause", "cancel", "rollback"], ["resume", "rollback"]],
  ["blue-green", "CordoningBlue", ["pause", "cancel", "rollback"], ["resume", "rollback"]],
  ["blue-green", "DrainingBlue", ["pause", "cancel", "rollback"], ["resume", "rollback"]],
  ["blue-green", "Soaking", ["pause", "cancel", "rollback", "complete"], ["resume", "rollback", "complete"]],
  ["blue-green", "DeletingBlue", []],
  ["blue-green", "RollingBack", ["pause", "cancel"], ["resume"]],
  ["blue-green", "RolledBack", ["resume"]],
  ["short-lived", "Converging", ["rollback"]],
];

async function pause(scene: Scene, verb: Verb = "pause") {
  await scene.command(verb);
  await scene.sim.until(() => scene.status.state === "halted");
}

async function assertObeyed(scene: Scene, old: string[], phase: Phase, verb: Verb) {
  if (verb === "pause" || verb === "cancel") {
    await pause(scene, verb);
    const before = [scene.status.phase, true, scene.names];
    await scene.sim.advance(2 * HOUR);
    assert.match(await scene.failingUp(), /paused at an operator's command.*nodepools resume web/);
    return assert.deepEqual([scene.status.phase, scene.status.paused, scene.names], before);
  }
  const { strategy } = scene.status.record.rollout ?? {};
  await scene.command(verb);
  if (verb === "complete") assert.notEqual(scene.status.phase, "Soaking");
  if (verb === "rollback" || phase === "RollingBack") {
    assert.match(await scene.failingUp(), /rolled back at an operator's command/);
    assert.deepEqual([scene.status.phase, scene.versions, cordoned(scene)], ["RolledBack", times(3, OLD.version), []]);
    if (strategy !== "surge") assert.deepEqual(scene.names, old);
    return scene.guard.assertNoLeak();
  }
  await scene.up();
  assertSettled(scene, times(3, NEW.version));
}

for (const [strategy, phase, running, paused] of TABLE) {
  for (const possible of paused ? [running, paused] : [running]) {
    describe(`${strategy} in phase ${phase}${possible === paused ? ", paused," : ""}`, () => {
      for (const verb of VERBS) {
        it(`${possible.includes(verb) ? "obeys" : "refuses"} ${verb}`, async () => {
          const { scene, old } = await caughtIn(strategy, phase);
          if (possible === paused) await pause(scene);
          if (possible.includes(verb)) return assertObeyed(scene, old, phase, verb);
          const instead = possible.length ? `Possible now: ${possible.join(", ")}` : "No command applies now";
          const refusal = await scene.failure(scene.startCommand(verb));
          assert.match(refusal, new RegExp(`^Cannot ${verb} in phase \\w+: .+\\. ${instead}\\.$`));
        });
      }
    });
  }
}

describe("a command", () => {
  it("lets a cancelled surge finish the nodes that it started, and no others", async () => {
    const scene = await Scene.ready({ nodeCount: 5, upgradeSettings: { maxSurge: 2 } });
    await scene.app("api", 10);
    const up = scene.startUp(NEW);
    await untilCordon(scene);
    await scene.command("cancel");
    assert.match(await scene.failure(up), /2 of 5.*paused at an operator's command/);
    assert.deepEqual([scene.versions, cordoned(scene)], [[...times(3, OLD.version), ...times(2, NEW.version)], []]);
  });

  it("lets a cancelled surge give up a started node whose drain times out", async () => {
    const scene = await Scene.ready({ nodeCount: 1, drain: { timeout: "10m" } });
    await heldPod(scene, first(scene.names));
    const up = scene.startUp(NEW);
    await untilCordon(scene);
    await scene.command("cancel");
    assert.match(await scene.failure(up), /paused at an operator's command/);
    assert.deepEqual([scene.versions, cordoned(scene)], [[OLD.version, NEW.version], []]);
  });

  it("evicts nothing more from blue after the paused batch", async () => {
    const { scene } = await caughtIn("blue-green", "DrainingBlue");
    await pause(scene);
    const evictions = recorded(scene, "evict");
    await scene.sim.advance(HOUR);
    await scene.failingUp();
    assert.deepEqual([evictions, scene.status.record.rollout?.batch?.number], [[], 1]);
  });

  it("is reported by the `pulumi up` that holds the stack", async () => {
    const { scene, up } = await caughtIn("blue-green", "Soaking");
    assert.ok(up);
    await scene.command("pause");
    await scene.command("rollback");
    assert.match(await scene.failure(up), /is RolledBack.*at an operator's command/);
  });

  it("does the work itself when no runner is present", async () => {
    const scene = await Scene.ready({ ...blueGreen(), detach: true });
    await scene.up(NEW);
    const since = scene.sim.elapsed;
    await scene.command("complete");
    assertSettled(scene, times(3, NEW.version));
    assert.ok(scene.sim.elapsed - since < MINUTE);
  });

  it("lets the pods that return in a rollback keep their budget", async () => {
    const { scene, old } = await caughtIn("blue-green", "RolledBack");
    await scene.sim.advance(MINUTE);
    const pods = scene.sim.podsOf("api");
    assert.deepEqual(
      pods.map((pod) => pod.ready && old.includes(pod.node ?? "")),
      times(6, true),
    );
  });
});
