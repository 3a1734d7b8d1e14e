import assert from "node:assert/strict";
import { DAY, MINUTE } from "../../../sdk/spec/duration.js";
import { Scene } from "../../support/scene.js";
import { blueGreen, configured, first, heldPod, NEW, untilCordon } from "../../support/shorthand.js";

describe("what a rollout tells people", () => {
  it("is one line for each change, with progress and the time left, and an Event for each decision", async () => {
    const scene = await Scene.ready({ nodeCount: 2 });
    const [lines, events] = [scene.output.length, scene.sim.events.length];
    await scene.up(NEW);
    const told = scene.output.slice(lines);
    assert.match(told.join("\n"), /web \[1\/2, about 1m \d+s left\] Creating web-/);
    assert.equal(told.filter((line) => /\] (Creating|Node|Draining|Deleted) web-/.test(line)).length, 8);
    assert.deepEqual(
      scene.sim.events.slice(events).flatMap((it) => (it.about.kind === "NodePool" ? it.reason : [])),
      ["RolloutStarted", "Launching", "Retiring", "Launching", "Retiring", "Ready"],
    );
  });

  it("leaves a pause out of the time left", async () => {
    const scene = await Scene.ready({ nodeCount: 6 });
    const up = scene.startUp(NEW);
    await scene.sim.until(() => scene.status.done === 2 && scene.status.phase === "Surging");
    await scene.command("pause");
    await scene.failure(up);
    await scene.sim.advance(DAY);
    const lines = scene.output.length;
    await scene.command("resume");
    const estimates = scene.output.slice(lines).flatMap((line) => /about (.*) left/.exec(line)?.[1] ?? []);
    assert.ok(estimates.length > 0);
    assert.deepEqual(
      estimates.filter((it) => /[hd]/.test(it)),
      [],
    );
  });

  it("counts the blue nodes that have been emptied, while they are kept for the soak", async () => {
    const scene = await Scene.ready({ nodeCount: 2, detach: true, ...blueGreen() });
    await scene.app("api", 4);
    await scene.up(NEW);
    assert.deepEqual([scene.status.phase, scene.status.progress], ["Soaking", "2/2"]);
  });

  it("names the pod, the budget, since when, what happens next and the remedy, once", async () => {
    const scene = await Scene.ready({ nodeCount: 1 });
    await heldPod(scene, first(scene.names));
    scene.startUp(NEW);
    await untilCordon(scene);
    await scene.sim.advance(30 * MINUTE);
    const told = scene.output.filter((line) => line.includes("is draining"));
    assert.equal(told.length, 1);
    assert.match(
      first(told),
      /since 2026-\S+: default\/held-\d is held by budget default\/held, with 1 healthy and 1 required \(.+\)\. At 2026-\S+ the rollout pauses/,
    );
  });

  it("counts our own eviction when it says how healthy a budget is", async () => {
    const scene = await Scene.ready({ nodeCount: 1 }, { latency: 100 });
    await scene.app("api", 10);
    const messages = new Set<string>();
    scene.sim.onStep(() => messages.add(/\d+ healthy and \d+ required/.exec(scene.status.message)?.[0] ?? ""));
    await scene.up(NEW);
    assert.deepEqual([...messages], ["", "9 healthy and 9 required"]);
  });

  it("does not call a node drained whose machine the cloud has taken", async () => {
    const scene = await Scene.ready();
    scene.sim.cloud.preempt(first(scene.names));
    await scene.up();
    assert.match(scene.text, /Deleted web-\S+, as the cloud has stopped it/);
    assert.doesNotMatch(scene.text, /Draining/);
  });

  it("holds no secret", async () => {
    const scene = new Scene({
      cloud: { kind: "gce", project: "simulated", accessToken: "hunter2" },
      ...configured({ startupScript: "login hunter2" }),
    });
    scene.guard.judge.keepSecret("hunter2");
    await scene.up();
    await scene.up(NEW);
    assert.doesNotMatch(scene.text, /hunter2/);
  });
});
