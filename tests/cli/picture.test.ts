import assert from "node:assert/strict";
import { drawPage, drawText, type Picture } from "../../sdk/cli/picture.js";
import { machineCounts, type Row } from "../../sdk/runtime/status/timeline.js";
import { DAY } from "../../sdk/spec/duration.js";
import { Scene } from "../support/scene.js";
import { NEW } from "../support/shorthand.js";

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
    assert.equal(booting, `new │${"░".repeat(30)}${" ".repeat(30)}│`);
    assert.equal(draining, `old │${" ".repeat(30)}${"▒".repeat(30)}│`);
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
