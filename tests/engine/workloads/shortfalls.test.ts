import assert from "node:assert/strict";
import { MINUTE } from "../../../sdk/spec/duration.js";
import { Scene } from "../../support/scene.js";
import { NEW, running } from "../../support/shorthand.js";

describe("the search of Events for why successors are missing", () => {
  it("is made for one workload at a time, and never for a Deployment", async () => {
    const scene = await Scene.ready({ nodeCount: 1 }, { latency: 400 });
    for (const kind of ["Deployment", "StatefulSet"])
      for (const index of [1, 2, 3]) await running(scene, { name: `${kind}-${index}`.toLowerCase(), kind });
    scene.sim.limitPods(0);
    const searched = new Set<string>();
    let [searching, most] = [0, 0];
    scene.startUp(NEW).connection.intercept(async ({ method, args }, proceed) => {
      if (method !== "podRefusalOf") return proceed();
      searched.add((args[0] as { name: string }).name);
      most = Math.max(most, ++searching);
      return proceed().finally(() => searching--);
    });
    await scene.sim.advance(5 * MINUTE);
    assert.deepEqual([[...searched].sort(), most], [["statefulset-1", "statefulset-2", "statefulset-3"], 1]);
  });
});
