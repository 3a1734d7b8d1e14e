import assert from "node:assert/strict";
import { needsPerson } from "../../../sdk/runtime/pool/resource.js";
import { MINUTE } from "../../../sdk/spec/duration.js";
import { Scene } from "../../support/scene.js";
import { service } from "../../support/service.js";
import { first, NEW } from "../../support/shorthand.js";

async function notifying(input: Partial<Scene["input"]> = {}) {
  const chat = service();
  const scene = await Scene.ready({ notify: chat.http, ...input }, { post: chat.post });
  scene.guard.judge.keepSecret(chat.http.url);
  return { scene, chat, events: () => chat.accepted.map(({ event }) => event) };
}

const isDegraded = ({ status }: Scene) =>
  status.conditions.some((it) => it.type === "Degraded" && it.status === "True");

describe("notify", () => {
  it("is told that a rollout has started and ended before the update returns, and once", async () => {
    const { scene, chat, events } = await notifying();
    await scene.up(NEW);
    assert.deepEqual(events(), ["started", "finished"]);
    assert.match(chat.accepted[1]?.text ?? "", /^Pool web: Finished the rollout to version 1.34.1, in \w+/);
    await scene.up();
    assert.equal(events().length, 2);
  });

  it("holds nothing up while it is down, and hears of everything from the next runner", async () => {
    const { scene, chat, events } = await notifying();
    chat.accepts = () => false;
    await scene.up(NEW);
    assert.match(scene.text, /notify has not taken a post/);
    chat.accepts = () => true;
    await scene.once();
    assert.deepEqual(events(), ["started", "finished"]);
  });

  it("is told of an automatic rollback, after which the pool needs a person", async () => {
    const { scene, events } = await notifying({ health: { joinTimeout: "2m" } });
    scene.sim.cloud.behave(({ template }) => (template.version === NEW.version ? { neverJoins: true } : undefined));
    await scene.failingUp(NEW);
    assert.deepEqual(events(), ["started", "rollingBack", "rolledBack", "needsPerson"]);
    assert.deepEqual([needsPerson(scene.status), isDegraded(scene)], [true, true]);
  });
});

describe("a pool's history", () => {
  it("has who gave each command and why, and an operator's own stop alarms nobody", async () => {
    const { scene, events } = await notifying({ upgradeSettings: { strategy: "BLUE_GREEN" }, detach: true });
    await scene.up(NEW);
    await scene.command("rollback", { reason: "latency" });
    const entries = scene.status.history?.map(({ event, by, reason, to }) =>
      [event, by, reason, to].filter(Boolean).join(" "),
    );
    assert.deepEqual(entries, [
      "started simulated 1.34.1",
      "command simulated latency",
      "rollingBack",
      "rolledBack 1.33.1",
    ]);
    assert.deepEqual([events().includes("needsPerson"), isDegraded(scene)], [false, false]);
  });

  it("is bounded, and keeps the latest", async () => {
    const scene = await Scene.ready();
    const controller = scene.startController();
    await scene.commandNode("hold", scene.names[1] ?? "");
    for (let round = 1; round <= 60; round++) {
      await scene.sim.advance(MINUTE);
      await scene.commandNode(round % 2 ? "hold" : "unhold", first(scene.names), `round ${round}`);
    }
    await scene.sim.advance(MINUTE);
    controller.stop();
    const { history = [] } = scene.status;
    assert.deepEqual([history.length, history[0]?.reason, history.at(-1)?.reason], [50, "round 11", "round 60"]);
  });
});
