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
import { NEW, OLD, ZONES } from "../../support/stack.js";
import { watchUntil } from "../../support/waiting.js";
import { follow, startMeasuring } from "../../support/watcher.js";
import { isReady, workloads } from "../../support/workloads.js";
import type { Contender } from "./contenders.js";
import { type App, millicoresOf, type Profile } from "./profiles.js";
import type { Job } from "./scripts.js";

export const POOL = "bench";

const inSeconds = (count: number) => `${count * SECOND}ms` as const;

async function deployApps({ client }: TestSandbox, profile: Profile, apps: App[]) {
  const { deploy, statefulSet } = workloads(client);
  for (const [at, app] of apps.entries()) {
    const requests = { cpu: `${millicoresOf(profile, app)}m` };
    const create = app.kind === "StatefulSet" ? statefulSet : deploy;
    await create(`app-${at}`, { replicas: app.replicas, requests, budget: { maxUnavailable: 1 }, wait: false });
  }
  if (!profile.seconds.loadBalancer) return;
  const spec = { type: "LoadBalancer", selector: { app: "app-0" }, ports: [{ port: 80 }] };
  await client.post(pathOf("services", { namespace: "default" }), { metadata: { name: "front" }, spec });
}

/** The pool is created with the profile's timings, so that it knows them as a real pool would. */
export async function setStage(sandbox: TestSandbox, profile: Profile, apps: App[], settings: Contender["settings"]) {
  const { boot, podStart, podStop, stableFor, loadBalancer } = profile.seconds;
  const inputAt = (version: string): PoolInput => ({
    name: POOL,
    cloud: sandbox.cloud,
    nodeLocations: ZONES.slice(0, profile.zones),
    nodeCount: profile.nodes,
    version,
    nodeConfig: { machineType: "n2-standard-4" },
    health: { stableFor: inSeconds(version === OLD ? 0 : stableFor) },
    ...settings,
  });
  const rollTo = (version: string) =>
    withSession("bench", { kubeconfig: sandbox.kubeconfigPathOf("runner") }, async (session) => {
      await applyPool(session, inputAt(version), { owner: "bench" });
      const status = await runUntilSettled(session, POOL, { print: () => {} });
      const failure = status && failureOf(POOL, status);
      if (failure) throw new Error(failure);
      return session.ownerOf(POOL);
    });
  const podCount = apps.reduce((sum, { replicas }) => sum + replicas, 0);
  const untilAllReady = () =>
    watchUntil(sandbox.client, pathOf("pods"), {}, (pods: V1Pod[]) => pods.filter(isReady).length === podCount);

  await sandbox.timings({ boot: inSeconds(boot), podStart: inSeconds(podStart), podStop: inSeconds(podStop) });
  const owner = await rollTo(OLD);
  await deployApps(sandbox, profile, apps);
  await untilAllReady();
  const jobAt = (version: string): Job => ({
    kubeconfig: sandbox.kubeconfigPathOf("runner"),
    dir: sandbox.dir,
    owner,
    stableFor: stableFor * SECOND,
    loadBalancer: loadBalancer ? { delay: loadBalancer * SECOND, externalTraffic: "Cluster" } : undefined,
    parts: split(inputAt(version), parse(poolSchema, inputAt(version), `Pool ${POOL}`)),
  });
  return { sandbox, profile, podCount, untilAllReady, rollTo, jobAt };
}

export type Stage = Awaited<ReturnType<typeof setStage>>;

const lacksRoom = ({ spec, status }: V1Pod) =>
  !spec?.nodeName && status?.conditions?.some(({ reason }) => reason === "Unschedulable");

/** The clock runs until `roll` has ended and every pod is ready again. */
export async function measure({ sandbox, profile, podCount, untilAllReady }: Stage, roll: () => Promise<unknown>) {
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
  await untilAllReady();
  const duration = Date.now() - startedAt;

  const [{ machines, usableNodes }] = await Promise.all([watcher.stop(), stopPods()]);
  const versions = (await sandbox.client.list<V1Node>(pathOf("nodes"))).map(
    (it) => it.status?.nodeInfo?.kubeletVersion,
  );
  if (versions.length !== profile.nodes * profile.zones || versions.some((it) => it !== `v${NEW}`))
    throw new Error(`The rollout ended with nodes at ${versions.join(", ")}`);

  const requests = (await sandbox.requests("runner")).filter(({ at }) => at >= startedAt);
  const evictions = requests.filter(({ resource }) => resource === "pods/eviction");
  const requestsByKind: Record<string, number> = {};
  for (const kind of requests.map(({ verb, resource }) => `${verb} ${resource}`))
    requestsByKind[kind] = (requestsByKind[kind] ?? 0) + 1;
  return {
    duration,
    peakMachines: machines.most,
    fewestUsable: usableNodes.fewest,
    movesPerPod: seen.size / podCount - 1,
    pendingPodSeconds: pendingTime / SECOND,
    refusals: evictions.filter(({ code }) => code === 429).length,
    requests: requests.length,
    requestsByKind,
  };
}

export type Figures = Awaited<ReturnType<typeof measure>>;
