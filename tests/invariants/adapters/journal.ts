/** Records what happens in a sandbox: every change of the objects that matter, and of the cloud's machines. */
import { ignoring, type KubeClient, type KubeObject } from "../../../sdk/kubernetes/client.js";
import { inform, type Informer } from "../../../sdk/kubernetes/informer.js";
import type { MachineEvent, Sandbox, SandboxMachine } from "../../../sdk/sandbox/api.js";
import { defer } from "../../support/cleanup.js";
import { Changes } from "../../support/waiting.js";

const PATHS = {
  Node: "/api/v1/nodes",
  Pod: "/api/v1/pods",
  Event: "/api/v1/events",
  Secret: "/api/v1/namespaces/kube-system/secrets",
  PersistentVolume: "/api/v1/persistentvolumes",
  ReplicationController: "/api/v1/replicationcontrollers",
  Deployment: "/apis/apps/v1/deployments",
  ReplicaSet: "/apis/apps/v1/replicasets",
  StatefulSet: "/apis/apps/v1/statefulsets",
  ResourceQuota: "/api/v1/resourcequotas",
  PodDisruptionBudget: "/apis/policy/v1/poddisruptionbudgets",
  NodePool: "/apis/nodepools.internal/v1/nodepools",
};

export type Kind = keyof typeof PATHS;

export interface Change {
  kind: Kind;
  object: KubeObject;
  removed: boolean;
  /** etcd's revision, which orders the changes of all kinds. */
  version: number;
  /** When the watch delivered it. */
  at: number;
}

export interface Journal {
  /** The objects that were there at the start. */
  initial: Change[];
  changes: Change[];
  /** The cloud's log from its own beginning. The first `earlier` entries are from before the start. */
  cloud: MachineEvent[];
  earlier: number;
  machines: Map<string, SandboxMachine>;
  /** False if a watch broke, as in a restart of the API server, so that changes are missing. */
  unbroken: boolean;
}

export type Recorded = Pick<Sandbox, "history" | "machines"> & { client: KubeClient };

const versionOf = ({ metadata }: KubeObject) => Number(metadata?.resourceVersion);

/** Waits until the informer shows all that a list shows now. `arrivals` must be notified of its changes. */
export async function catchUp<Raw extends KubeObject>(
  client: KubeClient,
  path: string,
  labelSelector: string | undefined,
  informer: Informer<Raw, Raw>,
  arrivals: Changes,
) {
  const seen = informer.all();
  const listed = (await client.list<Raw>(path, { labelSelector }).catch(ignoring(404))) ?? [];
  const latest = new Map(listed.map((raw) => [raw.metadata?.uid, versionOf(raw)]));
  const deleted = new Set(seen.map(({ metadata }) => metadata?.uid).filter((uid) => !latest.has(uid)));
  const isBehind = (raw: Raw) =>
    deleted.has(raw.metadata?.uid) || versionOf(raw) < (latest.get(raw.metadata?.uid) ?? 0);
  await arrivals.until(() => !informer.all().some(isBehind));
}

/** Gives the function that ends the recording, once it has caught up. */
export async function record({ client, history, machines }: Recorded) {
  const earlier = (await history()).length;
  const journal: Journal = { initial: [], changes: [], cloud: [], earlier, machines: new Map(), unbroken: true };
  const arrivals = new Changes();

  // The cloud's log says nothing of a machine's pool or image, so those are read while it exists.
  let reading: Promise<unknown> | undefined;
  const readMachines = async () => (await machines()).forEach((it) => journal.machines.set(it.id, it));
  const readSoon = () => void (reading ??= readMachines().then(forget, forget));
  const forget = () => (reading = undefined);

  async function follow(kind: Kind) {
    let listed = false;
    // The informer hands a removal on with the object's last state, and so without the version of the removal.
    const removals = new Map<string | undefined, KubeObject>();
    const tapped: KubeClient = Object.assign(Object.create(client), {
      async stream(...args: Parameters<KubeClient["stream"]>) {
        const events = await client.stream<{ type: string; object: KubeObject }>(...args);
        return (async function* () {
          for await (const event of events) {
            if (event.type === "DELETED") removals.set(event.object.metadata?.uid, event.object);
            yield event;
          }
        })();
      },
    });
    const informer = await inform(tapped, {
      path: PATHS[kind],
      optional: kind === "NodePool",
      convert: (raw: KubeObject) => raw,
      onChange(now, before) {
        const object = now ?? removals.get(before?.metadata?.uid) ?? before ?? {};
        const change = { kind, object, removed: !now, version: versionOf(object), at: Date.now() };
        (listed ? journal.changes : journal.initial).push(change);
        if (kind === "NodePool") readSoon();
        arrivals.notify();
      },
      onSyncChange: () => (journal.unbroken = false),
    });
    listed = true;
    defer(informer.close);

    return async function stopFollowing() {
      await catchUp(client, PATHS[kind], undefined, informer, arrivals);
      informer.close();
    };
  }

  await readMachines();
  const followers = await Promise.all((Object.keys(PATHS) as Kind[]).map(follow));
  return async function stop() {
    await Promise.all(followers.map((stopFollowing) => stopFollowing()));
    await readMachines();
    journal.cloud = await history();
    return journal;
  };
}
