/**
 * Shows a sandbox to the judge. It records the real API server's watches, and replays them afterwards in etcd's own
 * order, so that it judges any runner, in any process. What a runner did is read from what changed.
 */
import type { CoreV1Event, V1Node, V1Pod } from "@kubernetes/client-node";
import type { KubeObject } from "../../../sdk/kubernetes/client.js";
import type { MachineEvent, Sandbox } from "../../../sdk/sandbox/api.js";
import { Judge, type JudgeOptions } from "../judge.js";
import { conditionOf, idOf, isLive, marksOf, nameOf } from "../model/objects.js";
import type { Act, PoolResource } from "../model/world.js";
import { type Change, type Journal, record, type Recorded } from "./journal.js";
import { ReplayedWorld } from "./replayed-world.js";

/** What a test knows and the watches do not. */
interface Notes {
  /** By GKE node pool. Its instances keep their labels when it is adopted. */
  adopters: Map<string | undefined, { pool: string; revision: string }>;
  /** The versions that the test's own writes have made. */
  versions: Set<number>;
  /** By name: when the cloud took the machine. */
  preempted: Map<string, number>;
  /** What the test has to tell the judge at the end. */
  remarks: ((judge: Judge) => void)[];
}

class Replay {
  readonly breaches: string[] = [];
  private readonly world = new ReplayedWorld();
  private readonly judge: Judge;
  private readonly cloud: MachineEvent[];

  constructor(
    private readonly journal: Journal,
    private readonly project: string,
    private readonly notes: Notes,
    options: JudgeOptions,
  ) {
    const { world } = this;
    world.time = journal.initial[0]?.at ?? 0;
    for (const change of journal.initial) world.apply(change);
    for (const event of journal.cloud.slice(0, journal.earlier)) this.applyCloud(event);
    this.cloud = journal.cloud.slice(journal.earlier);
    this.judge = new Judge(world, (breach) => this.breaches.push(breach), options);
    for (const { kind, object } of journal.initial)
      if (kind === "NodePool") this.judge.poolChanged(object as PoolResource);
  }

  run() {
    const changes = this.journal.changes.toSorted((a, b) => a.version - b.version);
    // A change was made no later than any that etcd puts after it was seen.
    changes.reduceRight((later, change) => (change.at = Math.min(change.at, later)), Infinity);
    for (const change of changes) {
      this.passTo(change.at, change);
      this.world.time = change.at;
      this.replay(change);
    }
    this.passTo(Infinity);
    for (const tell of this.notes.remarks) tell(this.judge);
    return this.breaches;
  }

  /** Plays the cloud's log up to the next change, and in any case up to the machine of a Node that comes or goes. */
  private passTo(time: number, next?: Change) {
    const precedes = ({ type, name, at }: MachineEvent) =>
      next?.kind === "Node" && name === nameOf(next.object) && at <= time && (type === "created" || next.removed);
    const isEarlier = ({ resourceVersion = Infinity }: MachineEvent) => !next || resourceVersion < next.version;
    const last = this.cloud.findLastIndex((event) => isEarlier(event) || precedes(event));
    for (const [name, at] of this.notes.preempted)
      if (at <= time && this.world.machine(name)?.running) this.world.stopMachine(name, true);
    for (const event of this.cloud.splice(0, last + 1)) {
      const act = this.cloudAct(event);
      if (act) this.judge.act(act);
      this.applyCloud(event);
    }
  }

  private machineIn(event: MachineEvent) {
    const seen = this.journal.machines.get(event.id);
    const adopter = this.notes.adopters.get(seen?.labels["goog-k8s-node-pool-name"]);
    return { ...ReplayedWorld.machineIn(event, this.project, seen), ...adopter };
  }

  private applyCloud(event: MachineEvent) {
    if (event.type === "created") this.world.addMachine(this.machineIn(event));
    else this.world.stopMachine(event.name, false);
  }

  private cloudAct(event: MachineEvent): Act | undefined {
    if (event.type === "created") return { kind: "createMachine", machine: this.machineIn(event) };
    const machine = this.world.machine(event.name);
    if (!machine || this.notes.preempted.has(event.name)) return undefined;
    return { kind: "deleteMachine", machine, node: this.world.node(event.name) };
  }

  private replay(change: Change) {
    const { kind, object, removed, version } = change;
    const before = this.world.get<KubeObject>(kind, idOf(object));
    const act = before && !this.notes.versions.has(version) && this.clusterAct(before, change);
    if (act) this.judge.act(act);
    this.world.apply(change);
    if (removed) return;
    if (kind === "Node") this.judge.nodeChanged(before, object);
    if (kind === "NodePool") this.judge.poolChanged(object as PoolResource);
    if (kind === "Event") this.judge.text("an Event", (object as CoreV1Event).message ?? "");
  }

  private clusterAct(before: KubeObject, { kind, object, removed }: Change): Act | undefined {
    if (kind === "Pod") return this.podAct(before, object, removed);
    if (kind !== "Node") return undefined;
    const [node, after] = [before as V1Node, object as V1Node];
    if (removed) return { kind: "deleteNode", node };
    return String(marksOf(node)) === String(marksOf(after)) ? undefined : { kind: "patchNode", node, after };
  }

  /** The control plane gives its reason for each pod that it removes, unless the pod's owner has one too many. */
  private podAct(pod: V1Pod, after: V1Pod, removed: boolean): Act | undefined {
    const node = this.world.node(pod.spec?.nodeName);
    if (!node || !isLive(pod) || !(removed || after.metadata?.deletionTimestamp)) return undefined;
    const disruption = conditionOf(after, "DisruptionTarget");
    if (disruption?.status === "True")
      return disruption.reason === "EvictionByEvictionAPI" ? { kind: "evictPod", pod, node } : undefined;
    const workload = this.world.workloadOf(pod);
    const isSurplus =
      workload && this.world.podsOf(workload.key).filter(isLive).length > (workload.spec?.replicas ?? Infinity);
    return isSurplus ? undefined : { kind: "deletePod", pod, node };
  }
}

export async function judgeSandbox(sandbox: Recorded & Pick<Sandbox, "cloud" | "preempt">, options: JudgeOptions = {}) {
  const notes: Notes = { versions: new Set(), preempted: new Map(), adopters: new Map(), remarks: [] };
  const stopRecording = await record(sandbox);
  const secrets = [sandbox.cloud.accessToken, ...(options.secrets ?? [])];
  return {
    /** Marks a write as someone else's than a runner's. */
    async byHand(write: Promise<KubeObject>) {
      notes.versions.add(Number((await write).metadata?.resourceVersion));
    },
    adopted(nodePool: string, pool: string, revision: string) {
      notes.adopters.set(nodePool, { pool, revision });
    },
    preempt(machine: string) {
      notes.preempted.set(machine, Date.now());
      return sandbox.preempt(machine);
    },
    /** Tells the judge something once it has seen all that was recorded. */
    atEnd(tell: (judge: Judge) => void) {
      notes.remarks.push(tell);
    },
    /** Gives the breaches. Where a watch broke, the order of things is unknown, and nothing is judged. */
    async stop() {
      const journal = await stopRecording();
      const breaches = journal.unbroken
        ? new Replay(journal, sandbox.cloud.project, notes, { ...options, secrets }).run()
        : [];
      return { breaches, journal };
    },
  };
}
