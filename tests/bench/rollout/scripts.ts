/** What an operator would script around the real `kubectl drain`, with our own cloud driver and join tokens. */
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Node } from "@kubernetes/client-node";
import { loadMachines } from "../../../sdk/clouds/index.js";
import type { Machine } from "../../../sdk/engine/model/cluster.js";
import { KubeClient } from "../../../sdk/kubernetes/client.js";
import { inform } from "../../../sdk/kubernetes/informer.js";
import { issueJoinToken, revokeJoinToken } from "../../../sdk/kubernetes/join.js";
import { pathOf } from "../../../sdk/kubernetes/kinds.js";
import type { Owner } from "../../../sdk/runtime/ports.js";
import { HOUR } from "../../../sdk/spec/duration.js";
import { Label } from "../../../sdk/spec/names.js";
import type { split } from "../../../sdk/spec/stored.js";
import { Command } from "../../support/command.js";
import { CHECKOUT } from "../../support/environment.js";
import { Changes } from "../../support/waiting.js";
import { isReady } from "../../support/workloads.js";

interface Steps {
  /** One zone's old machines. A script takes them from here. */
  line: Machine[];
  /** Resolves once a new node has passed the health gate. */
  add(): Promise<void>;
  cordon(machines: Machine[]): Promise<unknown>;
  drain(machine: Machine): Promise<void>;
  destroy(machine: Machine): Promise<void>;
}

export type Script = (steps: Steps) => Promise<unknown>;

/** Keeps `maxSurge` replacements going that add first, and `maxUnavailable` that remove first. */
export const rollingWindow =
  (maxSurge: number, maxUnavailable: number): Script =>
  ({ line, add, drain, destroy }) =>
    Promise.all(
      Array.from({ length: maxSurge + maxUnavailable }, async (_, lane) => {
        for (let old; (old = line.shift());) {
          if (lane < maxSurge) await add();
          await drain(old);
          await destroy(old);
          if (lane >= maxSurge) await add();
        }
      }),
    );

/** Adds all the new nodes, drains this share of the old ones at a time, and then deletes them all. */
export const blueGreen =
  (share: number): Script =>
  async ({ line, add, cordon, drain, destroy }) => {
    await Promise.all(line.map(add));
    await cordon(line);
    const size = Math.floor(share * line.length);
    for (let first = 0; first < line.length; first += size)
      await Promise.all(line.slice(first, first + size).map(drain));
    await Promise.all(line.map(destroy));
  };

export interface Job {
  kubeconfig: string;
  /** For kubectl's cache. */
  dir: string;
  owner: Owner;
  /** The pool at its new revision. */
  parts: ReturnType<typeof split>;
  stableFor: number;
  /** A node leaves the load balancers this long before its machine goes. With `Local` traffic, only once it is empty. */
  loadBalancer?: { delay: number; externalTraffic: "Cluster" | "Local" };
}

export async function runScript(job: Job, script: Script) {
  const { kubeconfig, dir, owner, parts, stableFor, loadBalancer } = job;
  const { spec, sealed } = parts;
  const { revision } = spec;
  const template = sealed.templates[revision];
  if (!template) throw new Error(`Revision ${revision} has no template`);
  const machines = await loadMachines(sealed.cloud, owner);
  const flags = ["--kubeconfig", kubeconfig, "--cache-dir", join(dir, "kubectl")];
  const kubectl = (...args: string[]) =>
    new Command(join(CHECKOUT, ".toolchain/bin/kubectl"), [...flags, ...args]).succeeds();

  const client = new KubeClient({ kubeconfig });
  const changes = new Changes();
  const nodes = await inform(client, {
    path: pathOf("nodes"),
    convert: (raw: V1Node) => raw,
    onChange: changes.notify,
  });
  const isHealthy = (name: string) =>
    nodes.all().some((node) => node.metadata?.name === name && isReady(node) && !node.spec?.taints?.length);

  const old = await machines.list();
  let serial = 0;
  async function add(zone: string) {
    const name = `${owner.pool}-${owner.id.slice(0, 6)}-${String(serial++).padStart(4, "0")}`;
    const token = await issueJoinToken(client, name, HOUR);
    const labels = { [Label.pool]: owner.pool };
    const request = { name, requestId: randomUUID(), zone, revision, labels, taints: [], join: token };
    await machines.create({ ...request, template: template! });
    await changes.until(() => isHealthy(name));
    await Promise.all([revokeJoinToken(client, name), sleep(stableFor)]);
  }
  const cordon = (all: Machine[]) => kubectl("cordon", ...all.map(({ name }) => name));
  async function drain({ name }: Machine) {
    async function leave(when: string) {
      if (loadBalancer?.externalTraffic !== when) return;
      await kubectl("label", "node", name, `${Label.excludeFromLoadBalancers}=`);
      await sleep(loadBalancer.delay);
    }
    await tainted;
    await Promise.all([leave("Cluster"), kubectl("drain", name, "--ignore-daemonsets")]);
    await leave("Local");
  }
  async function destroy(machine: Machine) {
    await machines.delete(machine);
    await client.delete(pathOf("nodes", { name: machine.name }));
  }
  // Without this, evicted pods would land on old nodes and move again. It runs while the first machines boot.
  const taints = [{ key: "outdated", effect: "PreferNoSchedule" }];
  const tainted = Promise.all(old.map(({ name }) => client.patch(pathOf("nodes", { name }), { spec: { taints } })));
  try {
    for (const [zone, line] of Map.groupBy(old, (machine) => machine.zone))
      await script({ line, add: () => add(zone), cordon, drain, destroy });
  } finally {
    nodes.close();
    await client.close();
  }
}
