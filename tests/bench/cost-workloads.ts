/** The Deployments of the cost benchmark, and the least that they could cost. */
import { readFileSync } from "node:fs";
import { hourlyPrice, shapes } from "../../sdk/clouds/google/catalogue.js";
import { allocatableOf } from "../../sdk/sandbox/kubelet/node.js";
import { randomFrom } from "../faults/weather.js";

export interface App {
  name: string;
  /** In millicores. */
  cpu: number;
  /** In MiB. */
  mem: number;
  replicas: number;
  /** The replicas once 60% of all pods have gone. */
  after: number;
  /** A hard spread over zones. */
  spread?: boolean;
  /** At most one pod on a node. */
  anti?: boolean;
}

export const FAMILIES = ["e2", "n2", "n2d"];
/** What the DaemonSets request on each node together. */
export const DAEMONS = { count: 3, cpu: 100, mem: 200 };

/** `w1` to `w3` are files. Any other name is the seed of a workload like those. */
export function appsOf(name: string): App[] {
  if (/^w\d$/.test(name)) return JSON.parse(readFileSync(new URL(`workloads/${name}.json`, import.meta.url), "utf8"));
  const { between, pick } = randomFrom(Number(name));
  return Array.from({ length: 30 }, (_, index) => {
    const cpu = pick([100, 250, 500, 500, 1000, 1000, 1500, 2000, 3000, 4000]);
    const mem = Math.min(16_384, Math.ceil((cpu * pick([0.5, 1, 2, 2, 4, 4, 6, 8, 12, 16])) / 128) * 128);
    const replicas = between(2, 19);
    return { name: `app-${index}`, cpu, mem, replicas, after: Math.round((replicas * between(25, 55)) / 100) };
  });
}

/** The hourly price of the cheapest mix of fractional machines that holds the pods' CPU and memory. */
export function boundOf(apps: App[], count: "replicas" | "after", withDaemons: boolean): number {
  const total = (resource: "cpu" | "mem") => apps.reduce((sum, app) => sum + app[resource] * app[count], 0);
  const [cpu, mem, daemons] = [total("cpu"), total("mem"), withDaemons ? DAEMONS.count : 0];
  const types = shapes
    .filter(({ machineType }) => FAMILIES.some((family) => new RegExp(`^${family}-\\w+-\\d`).test(machineType)))
    .map((shape) => {
      const { cpu = 0, memory = 0 } = allocatableOf(shape);
      const price = hourlyPrice(shape) ?? Infinity;
      return { price, cpu: cpu - daemons * DAEMONS.cpu, mem: memory / 2 ** 20 - daemons * DAEMONS.mem };
    });
  // With two resources, the cheapest mix has at most two types.
  const prices = types.flatMap((a) => [
    a.price * Math.max(cpu / a.cpu, mem / a.mem),
    ...types.map((b) => {
      const determinant = a.cpu * b.mem - a.mem * b.cpu;
      const [ofA, ofB] = [(cpu * b.mem - mem * b.cpu) / determinant, (a.cpu * mem - a.mem * cpu) / determinant];
      return ofA > 0 && ofB > 0 ? ofA * a.price + ofB * b.price : Infinity;
    }),
  ]);
  return Math.min(...prices);
}
