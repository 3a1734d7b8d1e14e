/** What a compute class costs over the bound, under the real controller and the real scheduler. */
import { availableParallelism } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import type { V1Pod, V1PodSpec } from "@kubernetes/client-node";
import pLimit from "p-limit";
import { hourlyPrice, shapeOf } from "../../sdk/clouds/google/catalogue.js";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { SECOND } from "../../sdk/spec/duration.js";
import { Label } from "../../sdk/spec/names.js";
import { ownSandbox, type TestSandbox } from "../support/sandbox.js";
import { computeClass, poolStack, ZONES } from "../support/stack.js";
import { watchUntil } from "../support/waiting.js";
import { follow } from "../support/watcher.js";
import { isReady, workloads } from "../support/workloads.js";
import { type App, appsOf, boundOf, DAEMONS, FAMILIES } from "./cost-workloads.js";
import type { Benchmark, Measurement } from "./measurement.js";

const SETTLING = 240 * SECOND;

function specOf({ name, spread, anti }: App): Partial<V1PodSpec> {
  const labelSelector = { matchLabels: { app: name } };
  const overZones = { labelSelector, topologyKey: Label.zone, maxSkew: 1, whenUnsatisfiable: "DoNotSchedule" };
  const apart = { requiredDuringSchedulingIgnoredDuringExecution: [{ labelSelector, topologyKey: Label.hostname }] };
  return {
    nodeSelector: { [Label.computeClass]: "bench" },
    ...(spread && { topologySpreadConstraints: [overZones] }),
    ...(anti && { affinity: { podAntiAffinity: apart } }),
  };
}

async function fleetOf(sandbox: TestSandbox) {
  const types = (await sandbox.machines()).map(({ machineType }) => machineType);
  return { types, price: types.reduce((sum, type) => sum + hourlyPrice(shapeOf(type)!)!, 0) };
}

async function run(sandbox: TestSandbox, workload: string, isDressed: boolean) {
  const apps = appsOf(workload);
  const { client } = sandbox;
  const total = (count: "replicas" | "after") => apps.reduce((sum, app) => sum + app[count], 0);
  const isOfApp = (pod: V1Pod) => pod.metadata?.labels?.app?.startsWith("app-");
  await sandbox.timings({ boot: "5s", podStart: "1s", podStop: "500ms" });
  const stack = await poolStack(sandbox);
  stack.declare(
    computeClass("bench", {
      nodeLocations: ZONES,
      priorities: FAMILIES.map((machineFamily) => ({ machineFamily })),
      autoscalingPolicy: { consolidationDelayMinutes: 1 },
      health: { stableFor: "2s" },
    }),
  );
  await stack.up();
  const controller = stack.nodepools("run");
  await controller.line(/"Leading"/);

  const { deploy, daemonSet } = workloads(client);
  const everywhere = {
    requests: { cpu: `${DAEMONS.cpu}m`, memory: `${DAEMONS.mem}Mi` },
    spec: { tolerations: [{ operator: "Exists" }] },
  };
  for (let index = 0; isDressed && index < DAEMONS.count; index++) await daemonSet(`agent-${index}`, everywhere);
  await Promise.all(
    apps.map((app) =>
      deploy(app.name, {
        replicas: app.replicas,
        requests: { cpu: `${app.cpu}m`, memory: `${app.mem}Mi` },
        spec: specOf(app),
        budget: isDressed ? { maxUnavailable: 1 } : undefined,
        wait: false,
      }),
    ),
  );
  await watchUntil(
    client,
    pathOf("pods"),
    {},
    (pods: V1Pod[]) => pods.filter(isOfApp).filter(isReady).length === total("replicas"),
  );
  const served = await fleetOf(sandbox);

  const unschedulable = new Set<string | undefined>();
  const stopFollowing = await follow<V1Pod>(client, pathOf("pods"), "app", (pods) => {
    for (const { metadata, spec, status } of pods.filter(isOfApp))
      if (!spec?.nodeName && status?.conditions?.some(({ reason }) => reason === "Unschedulable"))
        unschedulable.add(metadata?.uid);
  });
  const shrunkAt = Date.now();
  for (const { name, after } of apps)
    await client.patch(pathOf("deployments", { namespace: "default", name }), { spec: { replicas: after } });
  await delay(shrunkAt + SETTLING - Date.now());
  const shrunk = await fleetOf(sandbox);
  await stopFollowing();
  await controller.kill();
  const evictions = (await sandbox.requests("admin")).filter(
    ({ resource, code }) => resource === "pods/eviction" && code < 300,
  );
  const figures = {
    served: served.price / boundOf(apps, "replicas", isDressed),
    shrunk: shrunk.price / boundOf(apps, "after", isDressed),
    evictions: evictions.length / total("after"),
    pending: unschedulable.size,
  };
  console.error(
    workload,
    isDressed ? "dressed" : "plain",
    JSON.stringify(figures),
    String(served.types.sort()),
    "then",
    String(shrunk.types.sort()),
  );
  return figures;
}

/** A `dressed` run has DaemonSets, and a budget for each Deployment. */
export const cost: Benchmark = async ({ seed, only }) => {
  const jobs = ["w1", "w2", "w3", ...seed.split(",")]
    .flatMap((workload) =>
      [false, true].map((isDressed) => ({
        workload,
        isDressed,
        name: `${workload} ${isDressed ? "dressed" : "plain"}`,
      })),
    )
    .filter(({ name }) => only.test(name));
  const runs = await pLimit(availableParallelism()).map(jobs, async ({ workload, isDressed, name }) => {
    const sandbox = await ownSandbox();
    return { name, ...(await run(sandbox, workload, isDressed).finally(sandbox.down)) };
  });
  const mean = (figure: "served" | "shrunk" | "evictions" | "pending") =>
    runs.reduce((sum, it) => sum + it[figure], 0) / runs.length;
  return [
    ...runs.map(({ name, served, ...columns }): Measurement => ({
      name: `${name}, once served`,
      value: served,
      unit: "x",
      columns,
    })),
    { name: "mean cost over the bound, once all pods are served", value: mean("served"), unit: "x", atMost: 1.2 },
    { name: "mean cost over the bound, 240 s after the shrink", value: mean("shrunk"), unit: "x", atMost: 1.1 },
    { name: "mean evictions for each pod that stays", value: mean("evictions"), unit: "", atMost: 0.8 },
    { name: "mean pods Pending for a consolidation", value: mean("pending"), unit: "", atMost: 0 },
  ];
};
