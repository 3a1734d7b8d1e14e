import { MINUTE, SECOND } from "../../sdk/spec/duration.js";
import { LIMITS } from "../../sdk/spec/limits.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import { Scene } from "../support/scene.js";

export const PODS_PER_NODE = 30;

/** About three quarters full of apps that have 2 to 20 replicas, a budget of one, and start in 10 to 29 seconds. */
export async function largePool(nodeCount: number, more: Partial<PoolInput> = {}) {
  const upgradeSettings = { maxSurge: Math.min(LIMITS.defaultParallel, nodeCount / 20) };
  const scene = new Scene({ nodeCount, nodeConfig: { machineType: "n2-standard-8" }, upgradeSettings, ...more });
  const { sim } = scene;
  scene.guard.stop();
  await scene.up();
  const apps = [];
  for (let app = 0, left = nodeCount * PODS_PER_NODE; left > 0; app++) {
    const replicas = Math.min(left, 2 + ((app * 7) % 19));
    const requests = { cpu: [100, 150, 250, 300][app % 4] ?? 0, memory: 2 ** 27 };
    apps.push({ name: `app-${app}`, replicas, placement: { requests }, start: (10 + ((app * 7) % 20)) * SECOND });
    left -= replicas;
  }
  for (const { name } of apps) sim.addBudget({ name });
  for (const app of apps) sim.deploy(app);
  await sim.advance(MINUTE);
  // A real pod's status says how long it took to start.
  for (const { name, start } of apps)
    for (const pod of sim.podsOf(name)) sim.view.pods.put({ ...pod, startedIn: start });
  return scene;
}
