/** The requests that fail while real nodes are replaced. It needs root. */
import { execFileSync } from "node:child_process";
import { CHECKOUT } from "../support/environment.js";
import type { Benchmark } from "./measurement.js";

export const traffic: Benchmark = async ({ only }) => {
  const args = ["tests/real/enter.ts", "--", "tsx", "tests/real/measure-traffic.ts", only.source];
  return JSON.parse(execFileSync("tsx", args, { cwd: CHECKOUT, encoding: "utf8", stdio: ["ignore", "pipe", 2] }));
};
