/** The preview of an upgrade of 30 pools, on a cluster of 3,000 pods. */
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { SECOND } from "../../sdk/spec/duration.js";
import { temporaryFolder } from "../support/pulumi.js";
import { testSandbox } from "../support/sandbox.js";
import { NEW, pool, poolStack } from "../support/stack.js";
import { workloads } from "../support/workloads.js";
import { type Benchmark, median, timesOf } from "./measurement.js";

const [POOLS, APPS, REPLICAS, RUNS] = [30, 60, 50, 3];

/** Pulumi kills the process that runs the hooks, so this has it write down its peak memory as it goes. */
const recorder = (file: string) => `
  if (process.argv[1]?.includes("dynamic-provider"))
    setInterval(() => require("fs").writeFileSync(${JSON.stringify(file)}, String(process.resourceUsage().maxRSS)), 50).unref();`;

export const manyPools: Benchmark = async () => {
  const sandbox = await testSandbox();
  sandbox.spoil();
  const dir = temporaryFolder();
  writeFileSync(join(dir, "recorder.cjs"), recorder(join(dir, "peak")));
  const stack = await poolStack({ env: { ...sandbox.env, NODE_OPTIONS: `--require ${join(dir, "recorder.cjs")}` } });
  const declare = (changes = {}) =>
    stack.declare(...Array.from({ length: POOLS }, (_, at) => pool(`pool${at}`, changes)));
  declare();
  await stack.up();
  for (let app = 0; app < APPS; app++) {
    const requests = { cpu: "50m", memory: "64Mi" };
    await workloads(sandbox.client).deploy(`app-${app}`, {
      replicas: REPLICAS,
      requests,
      budget: { maxUnavailable: 5 },
    });
  }

  declare({ version: NEW });
  const podLists = async () =>
    Number(
      /^apiserver_request_total\{.*resource="pods",scope="cluster".*verb="LIST".*\} (\d+)/m.exec(
        await stack.kubectl("get", "--raw", "/metrics"),
      )?.[1] ?? 0,
    );
  const listsBefore = await podLists();
  const peaks: number[] = [];
  const times = await timesOf(RUNS, async () => {
    assert.equal(new Set((await stack.preview()).output.match(/pool\d+: +It replaces 2 nodes/g)).size, POOLS);
    peaks.push(Number(readFileSync(join(dir, "peak"), "utf8")) / 1000);
  });
  const what = `preview of an upgrade, ${POOLS} pools and ${APPS * REPLICAS} pods`;
  return [
    { name: `${what}, median of ${RUNS}`, value: median(times) / SECOND, unit: "s" },
    { name: "peak memory of the process that runs the hooks", value: median(peaks), unit: "MB" },
    { name: "requests that list pods, in each preview", value: ((await podLists()) - listsBefore) / RUNS, unit: "" },
  ];
};
