/** What `pulumi preview` and an `up` with nothing to do take, for a stack of one pool and of many. */
import { join } from "node:path";
import { SECOND } from "../../sdk/spec/duration.js";
import { CHECKOUT } from "../support/environment.js";
import { testSandbox } from "../support/sandbox.js";
import { NEW, pool, poolStack } from "../support/stack.js";
import { type Benchmark, type Measurement, median, timesOf } from "./measurement.js";

const RUNS = 3;

export const previewing: Benchmark = async () => {
  const stack = await poolStack(await testSandbox());
  const results: Measurement[] = [];
  for (const count of [1, 30]) {
    const declare = (changes = {}) =>
      stack.declare(...Array.from({ length: count }, (_, at) => pool(`pool${at}`, changes)));
    const time = async (what: string, work: () => Promise<unknown>) => {
      const value = median(await timesOf(RUNS, work)) / SECOND;
      results.push({ name: `${count} x 2 nodes: ${what}, median of ${RUNS}`, value, unit: "s" });
    };
    declare();
    await stack.up();
    await time("up with no change", stack.up);
    await time("preview with no change", stack.preview);
    await time("the same with the policy pack", () => stack.preview("--policy-pack", join(CHECKOUT, "policies")));
    declare({ version: NEW });
    await time("preview of an upgrade, with forecasts", stack.preview);
  }
  return results;
};
