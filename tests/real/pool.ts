/** A pool of real nodes, worked by the runtime that `pulumi up` uses, and apps that answer on them. */
import type { V1PodDisruptionBudgetSpec, V1Service } from "@kubernetes/client-node";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { withSession } from "../../sdk/runner.js";
import { steerPool } from "../../sdk/runtime/pool/operations.js";
import type { Session } from "../../sdk/runtime/session.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import type { Verb } from "../../sdk/spec/stored.js";
import { ZONE } from "../support/machines.js";
import { update } from "../support/update.js";
import { podTemplate, workloads } from "../support/workloads.js";
import { realRig } from "./rig/rig.js";

export interface App {
  replicas: number;
  kind?: "deployments" | "statefulsets";
  budget?: V1PodDisruptionBudgetSpec;
  /** The seconds until a pod answers. Default: 2. */
  start?: number;
  /** Default: `Cluster`. */
  externalTrafficPolicy?: "Local";
}

/** In seconds. The `preStop` outlasts the two failed checks that take a node out of the rig's load balancer. */
export const [PRE_STOP, LOAD_BALANCER_DELAY] = [5, 6];

const serverOf = (start: number) => ({
  ...podTemplate("").spec.containers[0]!,
  env: [{ name: "START", value: String(start) }],
  readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 3 },
  lifecycle: { preStop: { sleep: { seconds: PRE_STOP } } },
});

export async function realPool(usual: Partial<PoolInput> = {}) {
  const rig = await realRig();
  const { client, cloud, version, kubeconfig } = rig;
  const apps = workloads(client);
  const output: string[] = [];
  const print = (line: string) => void output.push(`${new Date().toISOString()} ${line}`);
  const run = <T>(work: (session: Session) => Promise<T>, signal?: AbortSignal) =>
    withSession("test", { kubeconfig, signal }, work);

  /** The machines have only one version of Kubernetes, so a release is a change of their metadata. */
  const inputAt = (release: number, changes: Partial<PoolInput> = {}): PoolInput => ({
    ...{ name: "web", cloud, version, nodeLocations: [ZONE], nodeCount: 3, health: { stableFor: "2s" } },
    ...usual,
    ...changes,
    drain: { loadBalancerDelay: `${LOAD_BALANCER_DELAY}s`, ...usual.drain, ...changes.drain },
    nodeConfig: { machineType: "n2-standard-4", ...usual.nodeConfig, metadata: { release: String(release) } },
  });
  const up = (release: number, changes?: Partial<PoolInput>, signal?: AbortSignal) =>
    run((session) => update(session, inputAt(release, changes), print, () => {}), signal);
  await up(0);

  return {
    ...{ rig, apps, output, inputAt, up, run },
    command: (verb: Verb) => run((session) => steerPool(session, "web", verb, print)),

    /** Resolves to its Service, of type LoadBalancer, once its pods are ready. */
    async serve(name: string, { replicas, kind = "deployments", start = 2, budget, externalTrafficPolicy }: App) {
      const [metadata, namespace] = [{ name }, "default"];
      const template = podTemplate(name, { spec: { containers: [serverOf(start)] } });
      const spec = { replicas, selector: { matchLabels: { app: name } }, template };
      await client.post(pathOf(kind, { namespace }), { metadata, spec });
      await apps.ready(name, replicas);
      if (budget) await apps.budget(name, budget, { healthy: replicas });
      const ports = [{ port: 80, targetPort: 8080 }];
      return client.post<V1Service>(pathOf("services", { namespace }), {
        metadata,
        spec: { type: "LoadBalancer", selector: { app: name }, ports, externalTrafficPolicy },
      });
    },
  };
}

export type RealPool = Awaited<ReturnType<typeof realPool>>;
