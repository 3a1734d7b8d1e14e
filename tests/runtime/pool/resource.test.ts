import assert from "node:assert/strict";
import { MINUTE } from "../../../sdk/spec/duration.js";
import { Scene } from "../../support/scene.js";
import { blueGreen, NEW } from "../../support/shorthand.js";

const trueIn = ({ status }: Scene) =>
  status.conditions.filter((it) => it.status === "True").map(({ type, reason }) => `${type} ${reason}`);

describe("a pool's status", () => {
  it("has one true condition until an operator stops it, whose time changes only with it", async () => {
    const scene = await Scene.ready({ ...blueGreen(), detach: true });
    assert.deepEqual(trueIn(scene), ["Ready Ready"]);
    const [, , degraded] = scene.status.conditions;
    await scene.up(NEW);
    assert.deepEqual(trueIn(scene), ["Progressing Soaking"]);
    assert.equal(scene.status.conditions[2]?.lastTransitionTime, degraded?.lastTransitionTime);
    await scene.command("rollback");
    assert.deepEqual([trueIn(scene), scene.status.conditions[0]?.reason], [[], "RolledBack"]);
  });

  it("with a damaged record stops that pool alone, and names the field", async () => {
    const web = await Scene.ready();
    const other = await Scene.ready({ name: "other" }, { sim: web.sim });
    const { pools } = web.sim.plane;
    const doc = (await pools.get("web"))!;
    await pools.replaceStatus(doc, { ...web.status, record: { ...web.status.record, sizes: "three" } });
    assert.match(
      await web.failingUp(NEW),
      /Pool web has been damaged in status.record.sizes. Delete its custom resource/,
    );
    await other.up(NEW);
    await web.sim.advance(MINUTE);
    assert.deepEqual([web.versions[0], other.versions[0]], ["1.33.1", NEW.version]);
  });
});
