/** Measures and judges a rollout from the raw API and the cloud's own log, with none of the engine's view or bookkeeping. */
import assert from "node:assert/strict";
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import type { KubeClient, KubeObject } from "../../sdk/kubernetes/client.js";
import { inform } from "../../sdk/kubernetes/informer.js";
import type { Sandbox } from "../../sdk/sandbox/index.js";
import { catchUp } from "../invariants/adapters/journal.js";
import { judgeSandbox } from "../invariants/adapters/sandbox.js";
import type { JudgeOptions } from "../invariants/judge.js";
import { defer } from "./cleanup.js";
import { Changes } from "./waiting.js";
import { isReady } from "./workloads.js";

export interface Range {
  fewest: number;
  most: number;
}

export interface Measures {
  /** Node objects. */
  nodes: Range;
  /** Nodes that are Ready and not cordoned. */
  usableNodes: Range;
  /** Of every pool, with those being created or deleted. */
  machines: Range;
  /** By the pods' `app` label, for the apps that had pods at the start. A terminating pod is not ready. */
  fewestReady: Record<string, number>;
  /** Nodes from the start that have gone. */
  nodesRemoved: number;
  /** False if a watch broke, as in a restart of the API server, so that an extreme may have been missed. */
  unbroken: boolean;
}

interface Scope {
  pool?: string;
  zone?: string;
}

const rangeOf = (counts: number[]): Range => ({ fewest: Math.min(...counts), most: Math.max(...counts) });

/** Calls `sample` with all of a collection, at the start and after every single change. */
export async function follow<Raw extends KubeObject>(
  client: KubeClient,
  path: string,
  labelSelector: string | undefined,
  sample: (objects: Raw[]) => void,
) {
  const changes = new Changes();
  let unbroken = true;
  let sampleNow: (() => void) | undefined = undefined;
  const informer = await inform(client, {
    path,
    query: { labelSelector },
    convert: (raw: Raw) => raw,
    onChange() {
      sampleNow?.();
      changes.notify();
    },
    onSyncChange: () => (unbroken = false),
  });
  defer(informer.close);
  sampleNow = () => sample(informer.all());
  sampleNow();

  /** Catches up first, so that the last changes count too. */
  return async function stop() {
    await catchUp(client, path, labelSelector, informer, changes);
    informer.close();
    return unbroken;
  };
}

/** Measures from now until `stop`. With `pool` or `zone`, only those nodes count; with `zone`, only its machines. */
export async function startMeasuring(
  sandbox: Pick<Sandbox, "history"> & { client: KubeClient },
  { pool, zone }: Scope = {},
): Promise<{ stop(): Promise<Measures> }> {
  const selector = [pool && `nodepools.internal/pool=${pool}`, zone && `topology.kubernetes.io/zone=${zone}`];
  const history = async () => (await sandbox.history()).filter((event) => !zone || event.zone === zone);
  const earlier = (await history()).length;

  const nodes: number[] = [];
  const usable: number[] = [];
  let first: V1Node[] | undefined;
  let last: V1Node[] = [];
  const stopNodes = await follow<V1Node>(sandbox.client, "/api/v1/nodes", selector.filter(Boolean).join(), (all) => {
    first ??= all;
    last = all;
    nodes.push(all.length);
    usable.push(all.filter((node) => isReady(node) && !node.spec?.unschedulable).length);
  });

  let fewestReady: Map<string, number> | undefined;
  const appOf = ({ metadata }: V1Pod) => metadata?.labels?.app ?? "";
  const stopPods = await follow<V1Pod>(sandbox.client, "/api/v1/pods", "app", (all) => {
    const ready = new Map<string, number>();
    for (const pod of all) ready.set(appOf(pod), (ready.get(appOf(pod)) ?? 0) + Number(isReady(pod)));
    fewestReady ??= ready;
    for (const [app, fewest] of fewestReady) fewestReady.set(app, Math.min(fewest, ready.get(app) ?? 0));
  });

  return {
    async stop() {
      const unbroken = (await Promise.all([stopNodes(), stopPods()])).every(Boolean);
      let count = 0;
      const machines = [0, ...(await history()).map(({ type }) => (count += type === "created" ? 1 : -1))];
      const remaining = new Set(last.map(({ metadata }) => metadata?.uid));
      return {
        nodes: rangeOf(nodes),
        usableNodes: rangeOf(usable),
        machines: rangeOf(machines.slice(earlier)),
        fewestReady: Object.fromEntries(fewestReady ?? []),
        nodesRemoved: first?.filter(({ metadata }) => !remaining.has(metadata?.uid)).length ?? 0,
        unbroken,
      };
    },
  };
}

/** Measures, and holds every pool to the guarantees. `stop` throws if one was broken. */
export async function startWatcher(sandbox: Parameters<typeof judgeSandbox>[0], options: Scope & JudgeOptions = {}) {
  const judge = await judgeSandbox(sandbox, options);
  const measuring = await startMeasuring(sandbox, options);
  return {
    ...judge,
    async stop() {
      const [measures, { breaches }] = await Promise.all([measuring.stop(), judge.stop()]);
      assert.deepEqual(breaches, []);
      return measures;
    },
  };
}
