import { idOf, workloadOf } from "../engine/model/cluster-view.js";
import { admits } from "../engine/scheduling/fit.js";
import type { Labels, Node, Placement, Pod, PodRefusal, Toleration } from "../engine/model/cluster.js";
import { TaintKey } from "../spec/names.js";
import { CONDITION_TAINTS } from "./nodes.js";
import { isFinished, isLive, isServing, ordinalOf } from "../engine/workloads/pods.js";
import { type Conduct, type Pods } from "./pods.js";
import { KUBERNETES } from "./settings.js";
import type { Volumes, VolumeSpec } from "./volumes.js";
import type { World } from "./world.js";

export interface WorkloadSpec
  extends
    Conduct,
    Partial<Pick<Pod, "namespace" | "gracePeriod" | "mirror" | "critical" | "safeToEvict" | "hasPreStop">> {
  name: string;
  /**
   * `Pod` is one pod with no controller. Any other kind is an operator's, which replaces a pod once it has gone.
   * Default: `Deployment`.
   */
  kind?: "Deployment" | "StatefulSet" | "Job" | "DaemonSet" | "Pod" | (string & {});
  /** For a Job, the pods that must succeed, which all run at once. Default: 1. */
  replicas?: number;
  /** Default: `app: NAME`. */
  labels?: Labels;
  /** Default: requests of 100 millicores and 128 MiB. */
  placement?: Partial<Placement>;
  /** Binds its first pods to this node, whether they fit or not. Their successors go through the scheduler. */
  node?: string;
  /** One for each pod of a StatefulSet or DaemonSet, and otherwise one for them all. */
  volume?: VolumeSpec;
  /** A Deployment's strategy is Recreate. */
  recreates?: boolean;
  /** Of a Deployment's rolling update. Default: a quarter of its replicas. */
  maxUnavailable?: number;
  /** The same. */
  maxSurge?: number;
  /** A StatefulSet's `podManagementPolicy` is OrderedReady. Default: false. */
  ordered?: boolean;
  /** Default: 0. */
  priority?: number;
  preemptionPolicy?: "Never";
  hostPaths?: string[];
  /** Default: true for a Job. */
  runsToCompletion?: boolean;
}

export interface Workload {
  kind: string;
  name: string;
  replicas: number;
  /** What its pods are copied from. */
  template: Pod;
  conduct: Conduct;
  volume?: VolumeSpec;
  /** For a copied StatefulSet: each pod as it was, by name, since its labels and claims are its own. */
  members?: Map<string, Pod>;
  maxUnavailable?: number;
  maxSurge?: number;
  /** What the API server answers to its new pods, while an admission check refuses them. */
  refusal?: PodRefusal;
  /** The last refusal that its controller met. */
  lastRefusal?: PodRefusal;
}

const DAEMON_TOLERATIONS = [...Object.values(CONDITION_TAINTS), TaintKey.unschedulable].map((key): Toleration => ({
  key,
  operator: "Exists",
}));

const keyOf = ({ kind, name, template }: Workload) => `${kind} ${template.namespace}/${name}`;

const idOfWorkload = ({ name, template }: Workload) => idOf({ namespace: template.namespace, name });

const scaleOf = ({
  replicas,
  maxUnavailable = Math.floor(replicas / 4),
  maxSurge = Math.ceil(replicas / 4),
}: Workload) => ({ replicas, maxUnavailable, maxSurge });

/** The workload controllers. */
export class Workloads {
  private readonly all = new Map<string, Workload>();
  private readonly dirty = new Set<Workload>();
  private readonly dirtyNodes = new Set<string>();
  /** By namespace: a quota on the number of pods. */
  readonly quotas = new Map<string, number>();
  /** Their controllers try again at every change of a pod. */
  private readonly refused = new Set<Workload>();
  private created = 0;

  constructor(
    private readonly world: World,
    private readonly pods: Pods,
    private readonly volumes: Volumes,
  ) {
    world.nodeChanged.on((_, node) => node && this.dirtyNodes.add(node.name));
    world.podChanged.on((before, after) => {
      if (!after) for (const workload of this.refused) this.dirty.add(workload);
      const workload = before && this.of(before);
      if (!workload) return;
      const nextMayStart = workload.kind === "StatefulSet" && before.ready !== after?.ready;
      if (after && isLive(before) === isLive(after) && before.released === after.released && !nextMayStart) return;
      if (workload.kind === "DaemonSet") this.dirtyNodes.add(before.node ?? "");
      else this.dirty.add(workload);
    });
    world.reconciling.on(() => this.reconcile());
  }

  /** By the name that `workloadOf` gives. */
  named = (key: string) => this.all.get(key);
  of = (pod: Pod) => this.named(workloadOf(pod) ?? "");
  podsOf = (workload: Workload) => this.world.view.pods.by("workload", keyOf(workload));
  find = (id: string) => [...this.all.values()].find((workload) => idOfWorkload(workload) === id);

  deploy(spec: WorkloadSpec) {
    const { name, kind = "Deployment", namespace = "default", replicas = 1 } = spec;
    const placement: Placement = { requests: { cpu: 100, memory: 128 * 2 ** 20 }, ...spec.placement };
    if (kind === "DaemonSet") placement.tolerations = [...(placement.tolerations ?? []), ...DAEMON_TOLERATIONS];
    const template: Pod = {
      uid: "",
      namespace,
      name,
      labels: spec.labels ?? { app: name },
      createdAt: 0,
      phase: "Pending",
      ready: false,
      crashLooping: false,
      unschedulable: false,
      gracePeriod: spec.gracePeriod ?? KUBERNETES.gracePeriod,
      owner: kind === "Pod" ? undefined : { kind, name },
      mirror: spec.mirror ?? false,
      critical: spec.critical ?? false,
      priority: spec.priority ?? 0,
      neverPreempts: spec.preemptionPolicy === "Never",
      runsToCompletion: spec.runsToCompletion ?? kind === "Job",
      safeToEvict: spec.safeToEvict,
      hasPreStop: spec.hasPreStop,
      hostPaths: spec.hostPaths,
      claims: [],
      placement,
    };
    const { volume, maxUnavailable, maxSurge } = spec;
    const workload: Workload = {
      kind,
      name,
      replicas,
      template,
      conduct: { ...spec },
      volume,
      maxUnavailable,
      maxSurge,
    };
    if (this.all.has(keyOf(workload))) throw new Error(`${keyOf(workload)} already exists`);
    this.world.note(`deployed ${keyOf(workload)}`);
    if (kind === "Pod") return void this.create(workload, name, spec.node);

    const { view } = this.world;
    if (kind === "DaemonSet") view.daemonSets.put({ namespace, name, placement });
    if (kind === "Deployment") {
      const recreates = spec.recreates ?? false;
      view.deployments.put({ namespace, name, ...scaleOf(workload), recreates });
    }
    if (kind === "StatefulSet") view.statefulSets.put({ namespace, name, replicas, ordered: spec.ordered ?? false });
    this.add(workload);
    if (kind !== "DaemonSet") this.keepReplicas(workload, spec.node);
  }

  /** Keeps new pods' names apart from those of pods that were copied in. */
  skipNames(count: number) {
    this.created += count;
  }

  add(workload: Workload) {
    this.all.set(keyOf(workload), workload);
    if (workload.kind === "DaemonSet") for (const { name } of this.world.view.nodes.all()) this.dirtyNodes.add(name);
    this.world.touch();
  }

  scale(workload: Workload, replicas: number) {
    const { deployments, statefulSets } = this.world.view;
    workload.replicas = replicas;
    const [deployment, statefulSet] = [this.deploymentOf(workload), this.statefulSetOf(workload)];
    if (deployment) deployments.put({ ...deployment, ...scaleOf(workload) });
    if (statefulSet) statefulSets.put({ ...statefulSet, replicas });
    this.dirty.add(workload);
    this.world.note(`scaled ${keyOf(workload)} to ${replicas}`);
    this.world.touch();
  }

  /** A ReplicaSet counts only the pods that match its selector, and a released one does not. */
  setReleased({ uid }: Pod, released: Pod["released"]) {
    const pod = this.world.view.pods.get(uid);
    if (!pod || !pod.released === !released) return;
    this.world.note(`${released ? "released" : "returned"} pod ${idOf(pod)}`);
    this.world.putPod({ ...pod, released });
  }

  refuse(workload: Workload, refusal: PodRefusal | undefined) {
    workload.refusal = refusal;
    this.dirty.add(workload);
    this.world.touch();
  }

  limit(namespace: string, pods: number) {
    this.quotas.set(namespace, pods);
    for (const workload of this.refused) this.dirty.add(workload);
    this.world.touch();
  }

  private deploymentOf = (workload: Workload) =>
    workload.kind === "Deployment" ? this.world.view.deployments.get(idOfWorkload(workload)) : undefined;

  private statefulSetOf = (workload: Workload) =>
    workload.kind === "StatefulSet" ? this.world.view.statefulSets.get(idOfWorkload(workload)) : undefined;

  /** As in Kubernetes, a pod counts against the quota until it has gone. */
  private refusalOf({ refusal, template: { namespace } }: Workload): PodRefusal | undefined {
    const quota = this.quotas.get(namespace);
    if (refusal || quota === undefined) return refusal;
    const used = this.world.view.pods.by("namespace", namespace).filter((pod) => !isFinished(pod)).length;
    return used < quota
      ? undefined
      : { message: `exceeded quota: limited to ${quota} pods`, lasting: false, overQuota: true };
  }

  private reportRefusal(workload: Workload) {
    const deployment = this.deploymentOf(workload);
    const refusal = this.refused.has(workload) ? workload.lastRefusal : undefined;
    if (!deployment || deployment.refusal?.message === refusal?.message) return;
    this.world.view.deployments.put({ ...deployment, refusal });
    this.world.touch();
  }

  private reconcile() {
    for (const workload of this.dirty) {
      this.keepReplicas(workload);
      this.dirty.delete(workload);
    }
    for (const name of this.dirtyNodes) {
      const node = this.world.view.nodes.get(name);
      if (node) this.keepDaemons(node);
      this.dirtyNodes.delete(name);
    }
  }

  private keepDaemons(node: Node) {
    const { view } = this.world;
    const daemonSets = view.daemonSets.all();
    const present = new Set(daemonSets.length ? view.pods.by("node", node.name).map(workloadOf) : []);
    for (const daemonSet of daemonSets) {
      const key = `DaemonSet ${idOf(daemonSet)}`;
      const workload = this.all.get(key);
      if (!workload || present.has(key) || !admits(node, daemonSet.placement)) continue;
      this.create(workload, `${workload.name}-${node.name}`, node.name);
    }
  }

  private keepReplicas(workload: Workload, node?: string) {
    this.refused.delete(workload);
    this.createAndDelete(workload, node);
    this.reportRefusal(workload);
  }

  private createAndDelete(workload: Workload, node?: string) {
    const { kind, name, replicas, members } = workload;
    const pods = this.podsOf(workload).filter((pod) => !pod.released);
    if (kind === "StatefulSet") {
      const missing = new Set(members?.keys() ?? Array.from({ length: replicas }, (_, index) => `${name}-${index}`));
      for (const pod of pods) if (!missing.delete(pod.name) && isLive(pod)) this.pods.delete(pod);
      const [next] = [...missing].sort((a, b) => ordinalOf(a) - ordinalOf(b));
      const ordered = this.statefulSetOf(workload)?.ordered && node === undefined;
      if (!ordered) for (const podName of missing) this.create(workload, podName, node);
      else if (next && pods.every((pod) => ordinalOf(pod.name) > ordinalOf(next) || isServing(pod)))
        this.create(workload, next, node);
      return;
    }
    const isOperators = kind !== "Deployment" && kind !== "ReplicaSet" && kind !== "Job";
    const counted = pods.filter(
      (pod) => isLive(pod) || (pod.runsToCompletion && pod.phase === "Succeeded") || (isOperators && !isFinished(pod)),
    );
    for (let count = counted.length; count < replicas; count++)
      this.create(workload, `${name}-${++this.created}`, node);
    if (counted.length <= replicas) return;
    // A ReplicaSet keeps bound pods before unbound ones, ready before unready, and old before new.
    counted.sort((a, b) => +!a.node - +!b.node || +b.ready - +a.ready || a.createdAt - b.createdAt);
    for (const pod of counted.slice(replicas)) this.pods.delete(pod);
  }

  private create(workload: Workload, name: string, node: string | undefined) {
    const { kind, volume } = workload;
    const refusal = this.refusalOf(workload);
    if (refusal) {
      if (refusal.message !== workload.lastRefusal?.message)
        this.world.note(`a pod of ${keyOf(workload)} was refused: ${refusal.message}`);
      workload.lastRefusal = refusal;
      if (kind !== "DaemonSet" && kind !== "Pod") this.refused.add(workload);
      return;
    }
    const template = workload.members?.get(name) ?? workload.template;
    const claim = `data-${kind === "StatefulSet" || kind === "DaemonSet" ? name : workload.name}`;
    if (volume) this.volumes.claim(idOf({ namespace: template.namespace, name: claim }), volume);
    const pod: Pod = {
      ...template,
      uid: this.world.unique(),
      name,
      createdAt: this.world.now(),
      node,
      phase: "Pending",
      ready: false,
      crashLooping: false,
      unschedulable: false,
      released: undefined,
      problem: undefined,
      deletingAt: undefined,
      deletionGrace: undefined,
      claims: volume ? [claim] : template.claims,
    };
    this.pods.add(pod, workload.conduct);
  }
}
