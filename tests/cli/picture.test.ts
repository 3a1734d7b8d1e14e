import assert from "node:assert/strict";
import { drawPage, drawText, type Picture } from "../../sdk/cli/picture.js";
import { machineCounts, type Row } from "../../sdk/runtime/status/timeline.js";
import { describeForecast } from "../../sdk/simulator/describe-forecast.js";
import { DAY, MINUTE } from "../../sdk/spec/duration.js";
import { foretold } from "../support/forecasting.js";
import { A, B, Scene } from "../support/scene.js";
import { NEW, running } from "../support/shorthand.js";

function pictureOf(name: string): Picture {
  const rows: Row[] = [
    { name, spans: [{ activity: "booting", from: 0, to: 30_000 }] },
    { name: "old", spans: [{ activity: "draining", from: 30_000 }] },
  ];
  return { title: name, notes: [name], rows, machines: machineCounts(rows, 0, 2), from: 0, to: 60_000 };
}

describe("a timeline", () => {
  it("has a row for each machine in the terminal, and draws open work up to the end", () => {
    const [, booting, draining] = drawText(pictureOf("new")).split("\n");
    assert.equal(booting, `new │${"░".repeat(30)}${" ".repeat(30)}│ ◆`);
    assert.equal(draining, `old │${" ".repeat(30)}${"▒".repeat(30)}│ ◆`);
  });

  it("has round ticks", () => {
    const picture = { ...pictureOf("new"), to: 437_000 };
    assert.deepEqual(drawText(picture).split("\n")[0]?.trim().split(/ +/), ["0", "2m", "4m", "6m"]);
    assert.equal(
      drawPage(picture)
        .match(/(?<="middle">)[^<]*/g)
        ?.join(),
      "0,1m,2m,3m,4m,5m,6m,7m",
    );
  });

  for (const [timings, activity, sentence] of [
    [{ boot: 5 * MINUTE }, "booting", /Booting machines sets the pace/],
    [{ podStop: 25_000, boot: 10_000 }, "draining", /Draining sets the pace/],
    [{ teardown: 5 * MINUTE }, "deleting", /Deleting machines sets the pace/],
  ] as const)
    it(`shows the zones, and marks mostly ${activity} where the forecast's sentence names that`, async () => {
      const scene = await Scene.ready({ nodeLocations: [A, B], nodeCount: 2, health: { stableFor: "0s" } }, timings);
      await running(scene, { name: "api", replicas: 8 });
      await scene.up({ version: "1.33.2" });
      const forecast = await foretold(scene, NEW);
      const { timeline: rows, machines, startedAt: from } = forecast;
      const picture = { title: "", notes: [], rows, machines, from, to: from + forecast.estimated.duration };
      const marked = { booting: 0, draining: 0, deleting: 0 };
      for (const [, width, what] of drawPage(picture).matchAll(/width="([\d.]+)"[^>]*stroke=[^>]*><title>\S+ (\w+)/g))
        marked[what as keyof typeof marked] += Number(width);
      assert.equal(marked[activity], Math.max(...Object.values(marked)));
      assert.match(describeForecast(forecast).join("\n"), sentence);
      assert.deepEqual(drawText(picture).match(/^us-.*/gm), [A, B]);
    });

  it("keeps names with markup as text in the page", () => {
    const tagsOf = (name: string) => drawPage(pictureOf(name)).match(/<\/?\w+/g);
    const name = `</title><b class="x">&amp;`;
    assert.deepEqual(tagsOf(name), tagsOf("plain"));
    assert.ok(drawPage(pictureOf(name)).includes("&#60;b class=&#34;x&#34;&#62;&#38;amp;"));
  });

  it("can be drawn for a pool that has done nothing", () => {
    const idle = { ...pictureOf("idle"), rows: [], machines: machineCounts([], 0, 3), to: 0 };
    assert.doesNotMatch(drawPage(idle), /NaN|Infinity|undefined/);
  });

  it("holds a pool's latest work alone", async () => {
    const scene = await Scene.ready();
    await scene.sim.advance(DAY);
    const since = scene.sim.clock.now();
    await scene.up(NEW);
    await scene.up();
    const { timeline = [] } = scene.status;
    assert.deepEqual([timeline.length, timeline[0]?.spans[0]?.from], [6, since]);
    assert.deepEqual(
      machineCounts(timeline, since, 3).map(({ count }) => count),
      [3, 4, 3, 4, 3, 4, 3],
    );
  });
});
