/** One contender's own sandbox, with the pool and the workload in place, and the measuring of a rollout on it. */
import type { V1Node, V1Pod } from "@kubernetes/client-node";
import { pathOf } from "../../../sdk/kubernetes/kinds.js";
import { withSession } from "../../../sdk/runner.js";
import { runUntilSettled, failureOf } from "../../../sdk/runtime/run/until-settled.js";
import { applyPool } from "../../../sdk/runtime/pool/operations.js";
import { SECOND } from "../../../sdk/spec/duration.js";
import { parse } from "../../../sdk/spec/parse.js";
import { type PoolInput, poolSchema } from "../../../sdk/spec/pool.js";
import { split } from "../../../sdk/spec/stored.js";
import type { TestSandbox } from "../../support/sandbox.js";
import { OLD, ZONES } from "../../support/stack.js";
import { watchUntil } from "../../support/waiting.js";
import { follow, startMeasuring } from "../../support/watcher.js";
import { isReady, workloads } from "../../support/workloads.js";
import { podsOf, type Profile } from "./profiles.js";
import type { Job } from "./scripts.js";

export const POOL = "bench";
/** Of an n2-standard-4, a little under what it has for pods. */
const MILLICORES = 3900;

const inSeconds = (count: number) => `${count * SECOND}ms` as const;

const untilAllReady = ({ client }: TestSandbox, profile: Profile) =>
  watchUntil(client, pathOf("pods"), {}, (pods: V1Pod[]) => pods.filter(isReady).length === podsOf(profile));

export async function setStage(sandbox: TestSandbox, profile: Profile, apps: number[]) {
  const { boot, podStart, podStop, stableFor } = profile.seconds;
  const inputAt = (version: string): PoolInput => ({
    name: POOL,
    cloud: sandbox.cloud,
    nodeLocations: ZONES.slice(0, 1),
    nodeCount: profile.nodes,
    version,
    nodeConfig: { machineType: "n2-standard-4" },
    health: { stableFor: inSeconds(version === OLD ? 0 : stableFor) },
    upgradeSettings: { maxSurge: profile.maxSurge, maxUnavailable: profile.auto ? "auto" : 0 },
  });
  const rollTo = (version: string) =>
    withSession("bench", { kubeconfig: sandbox.kubeconfigPathOf("runner") }, async (session) => {
      await applyPool(session, inputAt(version), { owner: "bench" });
      const status = await runUntilSettled(session, POOL, { print: () => {} });
      const failure = status && failureOf(POOL, status);
      if (failure) throw new Error(failure);
      return session.ownerOf(POOL);
    });

  const owner = await rollTo(OLD);
  const { deploy } = workloads(sandbox.client);
  const requests = { cpu: `${Math.floor(MILLICORES / profile.slots)}m` };
  for (const [at, replicas] of apps.entries())
    await deploy(`app-${at}`, { replicas, requests, budget: { maxUnavailable: 1 }, wait: false });
  await untilAllReady(sandbox, profile);
  await sandbox.timings({ boot: inSeconds(boot), podStart: inSeconds(podStart), podStop: inSeconds(podStop) });
  const jobAt = (version: string): Job => ({
    ...{ kubeconfig: sandbox.kubeconfigPathOf("runner"), dir: sandbox.dir, owner },
    ...{ maxSurge: profile.maxSurge, stableFor: stableFor * SECOND },
    parts: split(inputAt(version), parse(poolSchema, inputAt(version), `Pool ${POOL}`)),
  });
  return { sandbox, profile, owner, rollTo, jobAt };
}

export type Stage = Awaited<ReturnType<typeof setStage>>;

const lacksRoom = ({ spec, status }: V1Pod) =>
  !spec?.nodeName && status?.conditions?.some(({ reason }) => reason === "Unschedulable");

/** The clock runs until `roll` has ended and every pod is ready again. */
export async function measure({ sandbox, profile }: Stage, version: string, roll: () => Promise<unknown>) {
  const watcher = await startMeasuring(sandbox);
  const seen = new Set<string | undefined>();
  let [pending, pendingSince, pendingTime] = [0, 0, 0];
  const stopPods = await follow<V1Pod>(sandbox.client, pathOf("pods"), "app", (pods) => {
    for (const pod of pods) seen.add(pod.metadata?.uid);
    pendingTime += pending * (Date.now() - pendingSince);
    [pending, pendingSince] = [pods.filter(lacksRoom).length, Date.now()];
  });

  const startedAt = Date.now();
  await roll();
  await untilAllReady(sandbox, profile);
  const duration = Date.now() - startedAt;

  const [{ machines, usableNodes, nodesRemoved }] = await Promise.all([watcher.stop(), stopPods()]);
  const versions = (await sandbox.client.list<V1Node>(pathOf("nodes"))).map(
    (it) => it.status?.nodeInfo?.kubeletVersion,
  );
  if (versions.length !== profile.nodes || versions.some((it) => it !== `v${version}`))
    throw new Error(`The rollout to ${version} ended with nodes at ${versions.join(", ")}`);

  const requests = (await sandbox.requests("runner")).filter(({ at }) => at >= startedAt);
  const evictions = requests.filter(({ resource }) => resource === "pods/eviction");
  const requestsByKind: Record<string, number> = {};
  for (const kind of requests.map(({ verb, resource }) => `${verb} ${resource}`))
    requestsByKind[kind] = (requestsByKind[kind] ?? 0) + 1;
  return {
    duration,
    replaced: nodesRemoved,
    peakMachines: machines.most,
    fewestUsable: usableNodes.fewest,
    movesPerPod: seen.size / podsOf(profile) - 1,
    pendingPodSeconds: pendingTime / SECOND,
    evictions: evictions.length,
    refusals: evictions.filter(({ code }) => code === 429).length,
    requests: requests.length,
    requestsByKind,
  };
}

export type Figures = Awaited<ReturnType<typeof measure>>;
