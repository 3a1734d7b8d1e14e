import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { DAY } from "../../sdk/spec/duration.js";
import { Scene } from "../support/scene.js";
import { autoscaledBlueGreen, blueGreen, configured, FOR_DAYS, NEW } from "../support/shorthand.js";

/** Compares with transcripts/NAME.txt, which UPDATE_TRANSCRIPTS=1 rewrites. Machines are numbered as they appear. */
function assertTranscript(name: string, scene: Scene) {
  const machines = scene.sim.cloud.history.map((machine) => machine.name);
  const text = scene.text.replace(/web-\w{6}-\w{4}/g, (machine) => `web-${machines.indexOf(machine) + 1}`) + "\n";
  const file = new URL(`transcripts/${name}.txt`, import.meta.url);
  if (process.env.UPDATE_TRANSCRIPTS) writeFileSync(file, text);
  assert.equal(text, readFileSync(file, "utf8"));
}

async function busy(...args: Parameters<typeof Scene.ready>) {
  const scene = await Scene.ready(...args);
  await scene.app("api", 5);
  scene.output.length = 0;
  return scene;
}

describe("the transcript", () => {
  it("of a surge of five nodes by 2 and 1 stays between four and seven", async () => {
    const scene = await busy({ nodeCount: 5, upgradeSettings: { maxSurge: 2, maxUnavailable: 1 } });
    await scene.up(NEW);
    assert.deepEqual([scene.guard.fewestUsable, scene.guard.peakMachines], [4, 7]);
    assertTranscript("surge", scene);
  });

  it("of blue-green shows five phases, and half of five nodes as batches of two", async () => {
    const scene = await busy({ nodeCount: 5, ...blueGreen({ batchPercentage: 0.5, batchSoakDuration: "10m" }) });
    await scene.up(NEW);
    assertTranscript("blue-green", scene);
  });

  it("of autoscaled blue-green shows an idle node going early, three days of waiting, and no soak", async () => {
    const scene = await Scene.ready(autoscaledBlueGreen(), FOR_DAYS);
    await scene.app("api", 2, { placement: { requests: { cpu: 3000 } } });
    scene.output.length = 0;
    await scene.up(NEW);
    assertTranscript("autoscaled-blue-green", scene);
  });

  it("of a short-lived upgrade shows a run that returns at once, and one after seven days", async () => {
    const scene = await busy(configured({ flexStart: true }), FOR_DAYS);
    await scene.up(NEW);
    await scene.sim.advance(7 * DAY);
    await scene.up();
    assertTranscript("short-lived", scene);
  });

  it("of a deletion counts down the machines", async () => {
    const scene = await Scene.ready({ nodeCount: 2 });
    scene.output.length = 0;
    await scene.destroy();
    assertTranscript("deletion", scene);
  });
});
