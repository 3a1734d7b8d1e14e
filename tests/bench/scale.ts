/** Large clusters. Decisions are timed in the simulator, and the commands read from a scripted API server. */
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { runUntilSettled } from "../../sdk/runtime/run/until-settled.js";
import { applyPool } from "../../sdk/runtime/pool/operations.js";
import { SECOND } from "../../sdk/spec/duration.js";
import { Command } from "../support/command.js";
import { CHECKOUT } from "../support/environment.js";
import { temporaryFolder } from "../support/pulumi.js";
import type { Scene } from "../support/scene.js";
import { NEW } from "../support/shorthand.js";
import { eventually } from "../support/waiting.js";
import { largePool } from "./large-pool.js";
import { type Benchmark, type Measurement, median, timesOf } from "./measurement.js";
import { serveCopy } from "./served-copy.js";

const DECISIONS = 1000;
const RUNS = 5;

async function commandsOn(scene: Scene, options: { pools: boolean }) {
  const kubeconfig = join(temporaryFolder(), "kubeconfig");
  writeFileSync(kubeconfig, await serveCopy(scene.sim, options));
  const main = join(CHECKOUT, "dist/sdk/cli/main.js");
  return (...args: string[]) => new Command(process.execPath, [main, "--kubeconfig", kubeconfig, ...args]);
}

async function statusTime(scene: Scene): Promise<Measurement> {
  const nodepools = await commandsOn(scene, { pools: true });
  const times = await timesOf(RUNS, async () =>
    assert.match((await nodepools("status", "web").succeeds()).stdout, /Ready +100\/100/),
  );
  return { name: `status of 100 nodes, median of ${RUNS}`, value: median(times), unit: "ms", target: SECOND };
}

async function historyTime(scene: Scene): Promise<Measurement> {
  const nodepools = await commandsOn(scene, { pools: true });
  const times = await timesOf(RUNS, () => nodepools("history", "web").succeeds());
  return { name: `history of ${scene.nodes.length} nodes, median of ${RUNS}`, value: median(times), unit: "ms" };
}

async function checkTime(scene: Scene, target: number): Promise<Measurement> {
  const nodepools = await commandsOn(scene, { pools: false });
  const times = await timesOf(3, async () => assert.match((await nodepools("check").succeeds()).stdout, /^Checked/));
  return { name: `check of ${scene.nodes.length} nodes, median of 3`, value: median(times), unit: "ms", target };
}

/** With no cloud to ask, the controller is shown no pool. What it holds of the cluster is the same. */
async function controllerMemory(scene: Scene): Promise<Measurement> {
  const controller = (await commandsOn(scene, { pools: false }))("run", "--listen", "127.0.0.1:0");
  const { port } = JSON.parse(await controller.line(/Serving metrics.*\}/));
  const get = (path: string) => fetch(`http://127.0.0.1:${port}${path}`);
  await controller.line(/"Leading"/);
  await eventually(async () => (await get("/readyz")).ok);
  const bytes = /^process_resident_memory_bytes (\d+)/m.exec(await (await get("/metrics")).text())?.[1];
  await controller.kill();
  return { name: "controller that has read 1000 nodes", value: Number(bytes) / 1e6, unit: "MB", target: 400 };
}

/** From drawing a decision's seed until its record is stored. */
async function decisionTimes(scene: Scene): Promise<Measurement[]> {
  const times: number[] = [];
  const runner = scene.runner("pulumi", async (session) => {
    await applyPool(session, { ...scene.input, ...NEW }, { owner: "test" });
    let start = NaN;
    const unique = () => ((start = performance.now()), session.unique());
    await runUntilSettled({ ...session, unique }, scene.input.name, {
      print: () => {},
      onDecision: () => times.push(performance.now() - start),
      enough: () => times.length >= DECISIONS,
    });
  });
  await scene.sim.run(runner.done);
  times.sort((a, b) => a - b);
  return Object.entries({ median: 0.5, "99th percentile": 0.99, worst: 1 }).map(([which, share]) => ({
    name: `decision at 1000 nodes, ${which} of ${times.length}`,
    value: times[Math.ceil(share * times.length) - 1] ?? NaN,
    unit: "ms",
    target: 50,
  }));
}

export const scale: Benchmark = async () => {
  const [small, large] = [await largePool(100), await largePool(1000)];
  const checks = [await checkTime(small, 2 * SECOND), await checkTime(large, 15 * SECOND)];
  const histories = [await historyTime(small), await historyTime(large)];
  return [
    await statusTime(small),
    ...checks,
    ...histories,
    await controllerMemory(large),
    ...(await decisionTimes(large)),
  ];
};
