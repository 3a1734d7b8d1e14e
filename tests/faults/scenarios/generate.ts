/** Draws scenarios from the shapes that real clusters have. The first of each choice is what a failure shrinks to. */
import * as fc from "fast-check";
import { VERBS } from "../../../sdk/spec/stored.js";
import { type App, type Change, DISTURBANCES, type Fault, type Scenario } from "./scenario.js";

const between = (min: number, max: number) => fc.integer({ min, max });
const oneOf = <const T>(...values: T[]) => fc.constantFrom(...values);
const rarely = oneOf(false, false, false, false, true);
const weighted = <T>(...choices: [weight: number, arbitrary: fc.Arbitrary<T>][]) =>
  fc.oneof({ withCrossShrink: true }, ...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));

type Traits = { [Field in keyof App]?: fc.Arbitrary<App[Field]> };

const shape = (kind: App["kind"], traits: Traits = {}) =>
  fc.record(
    { kind: oneOf(kind), replicas: between(1, 4), cpu: oneOf(100, 100, 500, 1200), ...traits },
    { noNullPrototype: true },
  ) as fc.Arbitrary<App>;

const budget = oneOf(undefined, 1);
const consent = oneOf(true, true, undefined);
const [one, small, yes] = [oneOf(1), oneOf(100), oneOf(true)];

const app = weighted<App>(
  [5, shape("Deployment", { budget, slow: rarely })],
  [2, shape("Deployment", { replicas: between(4, 9), cpu: small, updateStep: oneOf(undefined, 0, 3) })],
  [1, shape("Deployment", { replicas: between(1, 3), cpu: oneOf(2500), budget })],
  [1, shape("Deployment", { budget: oneOf(0) })],
  [4, shape("StatefulSet", { budget, ordered: fc.boolean(), slow: rarely })],
  [2, shape("ReplicationController", { budget })],
  [2, shape("Deployment", { replicas: between(2, 3), standby: yes })],
  [2, shape("Job", { safeToEvict: oneOf(undefined, false) })],
  [1, shape("Job", { replicas: between(6, 12), cpu: oneOf(2500) })],
  [2, shape("Deployment", { budget, admission: oneOf("quota", "refused") })],
  [1, shape("StatefulSet", { admission: oneOf("quota", "refused") })],
  [3, shape("Deployment", { replicas: between(2, 6), budget, apart: oneOf("zones", "untaintedHosts", "hosts") })],
  [2, shape("Deployment", { replicas: between(2, 3), budget, apart: oneOf("antiAffinity") })],
  [2, shape("Deployment", { replicas: between(4, 12), cpu: oneOf(1200), filler: yes })],
  [1, shape("StatefulSet", { replicas: between(1, 2), data: oneOf("localVolume"), safeToEvict: consent })],
  [1, shape("Deployment", { data: oneOf("hostPath"), safeToEvict: consent })],
  [1, shape("Pod", { replicas: one, safeToEvict: consent })],
  [1, shape("Deployment", { replicas: one, cpu: small, pinned: yes })],
  [1, shape("DaemonSet", { replicas: one, cpu: small, slow: fc.boolean() })],
);

const plain = <T>(model: { [Field in keyof T]: fc.Arbitrary<T[Field]> }) =>
  fc.record(model, { noNullPrototype: true }) as fc.Arbitrary<T>;

const change = weighted<Change>(
  [10, oneOf({ kind: "upgrade" })],
  [3, plain({ kind: oneOf("badRevision"), image: oneOf("breaks-pods", "breaks-pods", "never-joins") })],
  [2, oneOf({ kind: "smallerMachines" })],
  [3, plain({ kind: oneOf("shrink"), by: between(1, 2), upgrade: rarely })],
  [1, oneOf({ kind: "relabel" }, { kind: "destroy" })],
);

const fault = plain<Fault>({
  after: between(1, 25),
  what: weighted<Fault["what"]>(
    [3, oneOf("a kill", "a kill", "a controller", "a recycle")],
    [1, oneOf(...VERBS)],
    [3, oneOf(...DISTURBANCES)],
  ),
});

export const scenarios = plain<Scenario>({
  zones: oneOf(1, 1, 1, 2, 2, 3),
  nodeCount: between(2, 4),
  upgradeSettings: oneOf(
    { maxSurge: 1 },
    { maxSurge: 2 },
    { maxSurge: 2, maxUnavailable: 1 },
    { maxSurge: 0, maxUnavailable: 1 },
    { maxSurge: 1, maxUnavailable: "auto", maxParallel: 3 },
    { batchNodeCount: 1 },
    { batchNodeCount: 2 },
  ),
  onTimeout: oneOf("pause", "pause", "pause", "skip", "force"),
  surgeSingleReplicas: rarely,
  cordoned: rarely,
  apps: fc.array(app, { minLength: 1, maxLength: 4 }),
  change,
  faults: weighted<Fault[]>([1, oneOf([])], [1, fc.array(fault, { minLength: 1, maxLength: 4 })]),
  latency: oneOf(0, 20, 400),
  luck: fc.nat(1000),
  surgeReplicas: rarely,
});

/** One seed gives one scenario, the same on every target. It is scrambled, as neighbouring seeds start alike. */
export const drawing = (seed: number) => ({ seed: Math.imul(seed, 0x9e3779b1), numRuns: 1, plugins: [fc.unbiased()] });

export const scenarioOf = async (seed: number) => (await fc.sample(scenarios, drawing(seed)))[0] as Scenario;
