/** One sandbox for a whole mocha run, since a control plane takes seconds to start. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ignoring, KubeClient, type KubeObject } from "../../sdk/kubernetes/client.js";
import { CUSTOM_KINDS, pathOf } from "../../sdk/kubernetes/kinds.js";
import { type Sandbox, startSandbox, type Timings } from "../../sdk/sandbox/index.js";
import { defer } from "./cleanup.js";
import { deleteNodePools } from "./gke.js";
import { eventually } from "./waiting.js";

export interface TestSandbox extends Sandbox {
  /** The raw API, as the user `observer`. */
  client: KubeClient;
  /** Has the next test start a new sandbox. Call it after a change that the cleanup does not know how to undo. */
  spoil(): void;
}

const QUICK: Required<Timings> = { boot: "300ms", podStart: "200ms", podStop: "100ms", operation: "20ms" };

/** What these do outlasts the machines, and the sandbox has no call that undoes it. */
const LASTING = ["stock", "quota", "reserve", "instanceTemplate", "loseReplies"] as const;

/** Controllers come before what they would make again. */
const NAMESPACED = [
  ...["deployments", "statefulsets", "daemonsets", "replicasets"].map((name) => ["/apis/apps/v1", name]),
  ["/apis/batch/v1", "jobs"],
  ["/apis/policy/v1", "poddisruptionbudgets"],
  ["/apis/coordination.k8s.io/v1", "leases"],
  ...["pods", "persistentvolumeclaims", "secrets", "events"].map((name) => ["/api/v1", name]),
];
const CLUSTER_SCOPED = (["nodes", "volumeattachments", "persistentvolumes", "storageclasses"] as const).map((it) =>
  pathOf(it),
);
const AT_ONCE = { gracePeriodSeconds: 0, propagationPolicy: "Background" };

let shared: Promise<TestSandbox> | undefined;
let inUse = false;
let spoiled = false;

/** A sandbox that is not the shared one, with quick timings. The caller takes it `down`. */
export async function ownSandbox(): Promise<TestSandbox> {
  const dir = mkdtempSync(join(tmpdir(), "nodepools-sandbox-"));
  // A sandbox stops when its folder goes, which covers a run that is cut short.
  const remove = () => rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
  process.once("exit", remove);
  const sandbox = await startSandbox({ dir, ...QUICK });
  const client = new KubeClient({ kubeconfig: sandbox.kubeconfigPathOf("observer") });
  const spoil = () => void (spoiled = true);
  const spoiling = LASTING.map((name) => [
    name,
    (...args: unknown[]) => {
      spoil();
      return Reflect.apply(sandbox[name], sandbox, args);
    },
  ]);
  async function down() {
    await client.close();
    await sandbox.down().finally(remove);
    process.off("exit", remove);
  }
  return { ...sandbox, ...Object.fromEntries(spoiling), client, spoil, down };
}

export async function stopSharedSandbox() {
  const sandbox = await shared?.catch(() => undefined);
  shared = undefined;
  spoiled = false;
  await sandbox?.down();
}

async function deleteMachines({ cloud, machines }: Sandbox) {
  const deleted = new Set<string>();
  await eventually(async () => {
    const left = await machines();
    for (const { id, name, zone } of left.filter(({ id }) => !deleted.has(id))) {
      const url = new URL(`/compute/v1/projects/${cloud.project}/zones/${zone}/instances/${name}`, cloud.endpoint);
      const reply = await fetch(url, { method: "DELETE", headers: { authorization: `Bearer ${cloud.accessToken}` } });
      await reply.text();
      if (reply.ok) deleted.add(id);
    }
    return !left.length;
  });
}

async function deleteObjects(client: KubeClient) {
  // A controller can make one more pod before it sees that its owner has gone.
  await eventually(async () => {
    let found = 0;
    for (const [api, resource] of NAMESPACED) {
      const objects = await client.list<KubeObject>(`${api}/${resource}`);
      for (const namespace of new Set(objects.map(({ metadata }) => metadata?.namespace))) {
        if (namespace === "kube-system" && resource === "leases") continue;
        await client.delete(`${api}/namespaces/${namespace}/${resource}`, AT_ONCE);
        if (resource === "pods" || resource === "replicasets") found++;
      }
    }
    return !found;
  });
  for (const path of CLUSTER_SCOPED) await client.delete(path, AT_ONCE);
}

async function reset(sandbox: TestSandbox) {
  const { client } = sandbox;
  await sandbox.timings(QUICK);
  for (const { plural } of Object.values(CUSTOM_KINDS)) await client.delete(pathOf(plural)).catch(ignoring(404));
  await deleteNodePools(sandbox);
  await deleteMachines(sandbox);
  await deleteObjects(client);
}

async function release(sandbox: TestSandbox) {
  inUse = false;
  if (!spoiled) await reset(sandbox).catch(sandbox.spoil);
  if (spoiled) await stopSharedSandbox();
}

/**
 * The shared sandbox, with no machines, nodes, pools or workloads, and with quick timings unless others are given.
 * Call it in a test or in `beforeEach`: it is emptied again when that test ends.
 */
export async function testSandbox(timings?: Timings): Promise<TestSandbox> {
  const sandbox = await (shared ??= ownSandbox());
  if (!inUse) defer(() => release(sandbox));
  inUse = true;
  if (timings) await sandbox.timings(timings);
  return sandbox;
}
