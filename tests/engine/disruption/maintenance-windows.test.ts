import assert from "node:assert/strict";
import { timeOf } from "../../../sdk/runtime/status/messages.js";
import { HOUR } from "../../../sdk/spec/duration.js";
import type { PoolInput } from "../../../sdk/spec/pool.js";
import { Scene } from "../../support/scene.js";
import {
  assertSettled,
  blueGreen,
  cordoned,
  first,
  FOR_DAYS,
  NEW,
  OLD,
  recorded,
  times,
} from "../../support/shorthand.js";

type Window = NonNullable<PoolInput["maintenanceWindows"]>[number];

const NIGHTLY = { maintenanceWindows: [{ startTime: "02:00", duration: "3m" }] } satisfies Partial<PoolInput>;
const AMSTERDAM = { startTime: "02:30", duration: "2h", timeZone: "Europe/Amsterdam" } satisfies Window;

const OPENINGS: [string, Window, now: string, opens: string][] = [
  ["in winter time", AMSTERDAM, "2026-03-27T12:00:00Z", "2026-03-28T01:30:00Z"],
  ["an hour on when the clocks skip its start", AMSTERDAM, "2026-03-28T12:00:00Z", "2026-03-29T01:30:00Z"],
  ["in summer time", AMSTERDAM, "2026-03-29T12:00:00Z", "2026-03-30T00:30:00Z"],
  ["the first time that the clocks show its start twice", AMSTERDAM, "2026-10-24T12:00:00Z", "2026-10-25T00:30:00Z"],
  [
    "at once while it is open on the night that clocks go back",
    { ...AMSTERDAM, duration: "4h" },
    "2026-10-25T01:10:00Z",
    "2026-10-25T01:11:30Z",
  ],
  [
    "on the local day",
    { days: ["Sat"], startTime: "01:00", duration: "1h", timeZone: "Asia/Tokyo" },
    "2026-01-05T00:00:00Z",
    "2026-01-09T16:00:00Z",
  ],
  [
    "at once while yesterday's is open",
    { days: ["Sun"], startTime: "22:00", duration: "4h" },
    "2026-01-05T00:00:00Z",
    "2026-01-05T00:01:30Z",
  ],
];

describe("a maintenance window", () => {
  for (const [when, window, now, opens] of OPENINGS) {
    it(`lets work start ${when}`, async () => {
      const scene = await Scene.ready({ maintenanceWindows: [window] }, { ...FOR_DAYS, start: Date.parse(now) });
      const creations = recorded(scene, "createMachine");
      await scene.up(NEW);
      assert.equal(timeOf(Date.parse(now) + first(creations).at), opens);
    });
  }

  it("pauses a surge when it closes, with no node left half done", async () => {
    const scene = await Scene.ready({ ...NIGHTLY, nodeCount: 4 }, FOR_DAYS);
    await scene.app("api", 8);
    const up = scene.startUp(NEW);
    await scene.sim.advance(3 * HOUR);
    assert.deepEqual(
      [scene.status.paused, scene.status.progress, scene.machines.length, cordoned(scene)],
      [true, "2/4", 4, []],
    );
    assert.match(scene.status.message, /opens at 2026-01-06T02:00:00Z/);
    await scene.sim.run(up.done);
    assertSettled(scene, times(4, NEW.version));
  });

  it("lets blue-green run to its end", async () => {
    const scene = await Scene.ready({ ...NIGHTLY, ...blueGreen() }, FOR_DAYS);
    await scene.up(NEW);
    assert.equal(Math.floor(scene.sim.elapsed / HOUR), 3);
  });

  it("holds up neither a rollback nor a resize", async () => {
    const scene = await Scene.ready({ ...NIGHTLY, detach: true }, FOR_DAYS);
    await scene.up(NEW);
    assert.match(scene.text, /Leaving in phase Surging. From 2026-01-05T02:00:00Z/);
    await scene.sim.advance(2 * HOUR - scene.sim.elapsed);
    await scene.up();
    await scene.up({ ...OLD, nodeCount: 4 });
    assertSettled(scene, times(4, OLD.version));
  });

  it("keeps an untried revision off a machine that is replaced before it opens", async () => {
    const scene = await Scene.ready({ ...NIGHTLY, detach: true }, FOR_DAYS);
    await scene.up(NEW);
    scene.sim.cloud.preempt(first(scene.names));
    await scene.up();
    assert.deepEqual(scene.versions, times(3, OLD.version));
    await scene.up({ detach: false });
    assertSettled(scene, times(3, NEW.version));
  });
});
