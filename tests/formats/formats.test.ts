/** The JSON files here are what users have stored. They are never edited: a new format gets new ones. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { ClusterView } from "../../sdk/engine/model/cluster-view.js";
import { ownerOf } from "../../sdk/runtime/session.js";
import { poolSchema } from "../../sdk/spec/pool.js";
import { revisionOf } from "../../sdk/spec/revision.js";
import { templateOf } from "../../sdk/spec/stored.js";
import { ClassScene } from "../support/class-scene.js";
import { Command } from "../support/command.js";
import { CHECKOUT } from "../support/environment.js";
import { Scene } from "../support/scene.js";

const pathOf = (name: string) => join(import.meta.dirname, `${name}.json`);
const read = (name: string) => JSON.parse(readFileSync(pathOf(name), "utf8"));

async function restored(format: number) {
  const stored = read(`cluster-${format}`);
  const scene = new Scene(stored.poolInput, { start: stored.now });
  const { sim } = scene;
  const view = new ClusterView();
  for (const node of stored.nodes) view.nodes.put(node);
  sim.load(view);
  for (const { owner, ...machine } of stored.machines) sim.cloud.adopt(owner, [machine]);
  for (const kind of ["pools", "classes", "secrets"] as const) {
    for (const { name, spec, status } of stored[kind])
      await sim.plane[kind].replaceStatus(await sim.plane[kind].create(name, spec), status);
  }
  // The watcher has not seen whose marks these are.
  scene.guard.stop();
  return { stored, scene, batch: new ClassScene(stored.classInput, { sim }) };
}

for (const format of [1, 2])
  describe(`a cluster in format ${format}`, () => {
    it("lets a soak end on its deadline, and keeps every green machine and the class's", async () => {
      const { stored, scene, batch } = await restored(format);
      batch.scene.guard.stop();
      const { target, rollout } = scene.status.record;
      const kept = stored.machines.filter((it: { revision: string }) => it.revision !== rollout?.from);
      await batch.up();
      await scene.up();
      assert.deepEqual(
        [scene.status.phase, scene.status.until, scene.status.record.target],
        ["Soaking", rollout?.until, target],
      );
      await scene.up({ detach: false });
      assert.equal(scene.sim.cloud.history.length, stored.machines.length);
      assert.deepEqual(
        scene.sim.cloud.machines.map((it) => it.name),
        kept.map((it: { name: string }) => it.name),
      );
    });

    it("can still be rolled back", async () => {
      const { scene, batch } = await restored(format);
      batch.scene.guard.stop();
      await scene.command("rollback");
      assert.deepEqual(scene.versions, ["1.33.1", "1.33.1"]);
    });

    it("has machines whose owner is worked out as before", () => {
      for (const { owner } of read(`cluster-${format}`).machines)
        assert.deepEqual(ownerOf("simulated-cluster", owner.pool), owner);
    });
  });

describe("Pulumi's state in format 1", () => {
  it("has inputs that give the revision stored beside them", () => {
    const { inputs, outputs } = read("state-1");
    const { __provider, owner: _owner, ...given } = inputs;
    assert.equal(revisionOf(templateOf(poolSchema.parse(given))), outputs.revision);
  });

  it("has a provider that loads today's hooks", async () => {
    const loader = createRequire(createRequire(import.meta.url).resolve("@pulumi/pulumi")).resolve(
      "require-from-string",
    );
    const script = `
      const { inputs } = require(process.argv[2]);
      require(process.argv[1])(inputs.__provider).handler().check(inputs, inputs).then((it) => console.log(it.failures));`;
    const { stdout } = await new Command(process.execPath, ["-e", script, loader, pathOf("state-1")], {
      cwd: CHECKOUT,
    }).succeeds();
    assert.equal(stdout.trim(), "[]");
  });
});
