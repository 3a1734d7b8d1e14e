/** Pools on the sandbox, worked in this process as `pulumi up` would, under workloads that the real controllers run. */
import assert from "node:assert/strict";
import type { V1Pod } from "@kubernetes/client-node";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { ignoring } from "../../sdk/kubernetes/client.js";
import { withSession } from "../../sdk/runner.js";
import { runUntilSettled, failureOf } from "../../sdk/runtime/run/until-settled.js";
import { applyPool, deletePool, steerPool } from "../../sdk/runtime/pool/operations.js";
import type { Session } from "../../sdk/runtime/session.js";
import type { Timings } from "../../sdk/sandbox/index.js";
import { UserError } from "../../sdk/spec/errors.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import type { Verb } from "../../sdk/spec/stored.js";
import { nodesOf } from "../e2e/checks.js";
import { defer } from "../support/cleanup.js";
import { testSandbox } from "../support/sandbox.js";
import { NEW, OLD, ZONES } from "../support/stack.js";
import { follow } from "../support/watcher.js";
import { isReady, type PodOptions, podTemplate, workloads } from "../support/workloads.js";

export const UPGRADE = { version: NEW };
export const BROKEN = { ...UPGRADE, nodeConfig: { machineType: "n2-standard-4", image: "breaks-pods" } };
export const BLUE_GREEN = {
  upgradeSettings: { strategy: "BLUE_GREEN", blueGreenSettings: { nodePoolSoakDuration: "1s" } },
} as const;

export const HOSTNAME = "kubernetes.io/hostname";
export const sandboxAnnotation = (name: string) => `sandbox.nodepools.internal/${name}`;
export const selectorOf = (app: string) => ({ matchLabels: { app } });

export const ownedBy = (kind: string, name: string) => [
  { apiVersion: "example.invalid/v1", kind, name, uid: "00000000-0000-4000-8000-000000000001", controller: true },
];

const BASE = {
  nodeLocations: ZONES.slice(0, 1),
  nodeCount: 2,
  version: OLD,
  nodeConfig: { machineType: "n2-standard-4" },
};

/** Brings a pool up. Its timeouts are short, so that a rollout that should not stop fails quickly if it does. */
export async function fieldPool(given: Partial<PoolInput> = {}, timings?: Timings) {
  const sandbox = await testSandbox(timings);
  const { client, kubeconfig, cloud } = sandbox;
  const apps = workloads(client);
  const output: string[] = [];
  const print = (line: string) => void output.push(line);
  let input: PoolInput = { name: "web", cloud, ...BASE };

  function run<T>(work: (session: Session) => Promise<T>) {
    const stopping = new AbortController();
    const done = withSession("pulumi", { kubeconfig, signal: stopping.signal }, work);
    const ended = done.catch(() => undefined);
    defer(() => {
      stopping.abort();
      return ended;
    });
    return done;
  }

  function up(changes: Partial<PoolInput> = {}) {
    const health = { stableFor: "0s", readyTimeout: "40s", ...input.health, ...changes.health } as const;
    const drain = { timeout: "60s", ...input.drain, ...changes.drain } as const;
    const edited = (input = { ...input, ...changes, health, drain });
    return run(async (session) => {
      await applyPool(session, edited, { owner: "test" });
      const status = await runUntilSettled(session, edited.name, { print, detach: edited.detach });
      const failure = status && failureOf(edited.name, status);
      if (failure) throw new UserError(failure);
    });
  }

  const failure = (work: Promise<unknown>) =>
    work.then(
      () => assert.fail(`It should have failed:\n${output.join("\n")}`),
      (error: Error) => error.message,
    );

  async function create(
    path: string,
    object: { metadata: { name: string; [field: string]: unknown } } & Record<string, unknown>,
  ) {
    await client.post(path, object);
    defer(() => client.delete(`${path}/${object.metadata.name}`, { gracePeriodSeconds: 0 }).catch(ignoring(404)));
  }

  const ownMachines = async () => (await sandbox.machines()).filter(({ name }) => name.startsWith(`${input.name}-`));
  await up(given);
  const first = (await ownMachines()).map(({ name }) => name).sort();

  return {
    sandbox,
    client,
    apps,
    up,
    failure,
    create,
    /** The names of the machines, and so of the nodes, that it started with. */
    first,
    text: () => output.join("\n"),
    failingUp: (changes?: Partial<PoolInput>) => failure(up(changes)),
    command: (verb: Verb) => run((session) => steerPool(session, input.name, verb, print)),
    destroy: () => run((session) => deletePool(session, input.name, { owner: "test" }, false, print)),
    machines: async () => (await ownMachines()).map(({ name }) => name).sort(),
    cordon: (name: string, unschedulable = true) =>
      client.patch(pathOf("nodes", { name }), { spec: { unschedulable } }),
    readyPods: async (app: string) => (await apps.pods(app)).filter(isReady),

    /** No machine has been bought or deleted, and no node is cordoned. */
    async assertUntouched() {
      const events = (await sandbox.history()).filter(({ name }) => name.startsWith(`${input.name}-`));
      const since = events.slice(events.findIndex(({ name }) => first.includes(name)));
      assert.deepEqual(since.map(({ name }) => name).sort(), first);
      assert.deepEqual(
        (await nodesOf(sandbox)).filter(({ spec }) => spec?.unschedulable),
        [],
      );
    },

    /** Has the scheduler put what `deploy` makes on this node, and leaves the pods free to move. */
    async on(node: string | undefined, deploy: () => Promise<unknown>) {
      const others = (await nodesOf(sandbox)).flatMap(({ metadata }) =>
        metadata?.name === node ? [] : (metadata?.name ?? []),
      );
      for (const name of others) await this.cordon(name);
      await deploy();
      for (const name of others) await this.cordon(name, false);
    },

    async statefulSet(app: string, replicas: number, options?: PodOptions) {
      const spec = { replicas, selector: selectorOf(app), template: podTemplate(app, options) };
      await client.post("/apis/apps/v1/namespaces/default/statefulsets", { metadata: { name: app }, spec });
      await apps.ready(app, replicas);
    },

    /** Follows an app from now on. The result gives the fewest ready pods that it has had. */
    async fewestReady(app: string) {
      let fewest = Infinity;
      const stop = await follow<V1Pod>(client, pathOf("pods"), `app=${app}`, (pods) => {
        fewest = Math.min(fewest, pods.filter(isReady).length);
      });
      return () => stop().then(() => fewest);
    },

    /** Plays an operator: `react` follows every change of the collection, one call at a time. */
    async operate<Raw extends object>(path: string, react: (objects: Raw[]) => Promise<unknown>) {
      let turn: Promise<unknown> = Promise.resolve();
      let latest: Raw[] = [];
      let stopped = false;
      await follow<Raw>(client, path, undefined, (objects) => {
        latest = objects;
        turn = turn.then(() => stopped || react(latest).catch(ignoring(404, 409)));
      });
      defer(() => {
        stopped = true;
        return turn;
      });
    },
  };
}

export type FieldPool = Awaited<ReturnType<typeof fieldPool>>;
