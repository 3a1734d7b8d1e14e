import { isDeepStrictEqual } from "node:util";
import { CORDON, tolerates } from "../engine/scheduling/node-filters.js";
import { wellKnownLabels } from "../engine/scheduling/template-node.js";
import type { Labels, Node, NodePatch } from "../engine/model/cluster.js";
import { Conflict } from "../runtime/ports.js";
import type { Catalogue } from "../spec/catalogue.js";
import { type Taint, taintId } from "../spec/node-config.js";
import type { Shape } from "../spec/shape.js";
import { isLive } from "../engine/workloads/pods.js";
import { type Kubelet, type Pods } from "./pods.js";
import { KUBERNETES } from "./settings.js";
import type { World } from "./world.js";

export type NodeSpec = Partial<Node> & { name: string; zone?: string; machineType?: string };

export const CONDITION_TAINTS = { False: "node.kubernetes.io/not-ready", Unknown: "node.kubernetes.io/unreachable" };
const isCondition = ({ key }: Taint) => key === CONDITION_TAINTS.False || key === CONDITION_TAINTS.Unknown;

/** A type that the catalogue lacks still has to boot. */
export const shapeOrGuess = (catalogue: Catalogue, machineType: string): Shape =>
  catalogue.shapeOf(machineType) ?? { machineType, vcpus: 4, memoryGb: 16, arch: "amd64" };

function merge(current: Labels, patch: NodePatch["labels"]): Labels {
  const entries = Object.entries({ ...current, ...patch });
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
}

/** The node controller keeps some taints in line with the node's state, whatever a client writes. */
function withSystemTaints(node: Node): Node {
  const taints = node.taints.filter((taint) => taint.key !== CORDON.key && !isCondition(taint));
  if (node.unschedulable) taints.push(CORDON);
  if (node.ready !== "True") {
    const key = CONDITION_TAINTS[node.ready];
    taints.push({ key, value: "", effect: "NoSchedule" }, { key, value: "", effect: "NoExecute" });
  }
  return { ...node, taints };
}

const patched = (node: Node, { labels, annotations, taints = node.taints, unschedulable }: NodePatch) =>
  withSystemTaints({
    ...node,
    labels: merge(node.labels, labels),
    annotations: merge(node.annotations, annotations),
    taints,
    unschedulable: unschedulable ?? node.unschedulable,
  });

const marksOf = (node: Node) => [
  ...(node.unschedulable ? ["cordon"] : []),
  ...node.taints.filter((it) => it.key !== CORDON.key && !isCondition(it)).map((it) => `taint ${taintId(it)}`),
  ...Object.keys(node.labels).map((key) => `label ${key}`),
  ...Object.keys(node.annotations).map((key) => `annotation ${key}`),
];

function marksOnlyOn(node: Node, other: Node) {
  const others = new Set(marksOf(other));
  return marksOf(node).filter((mark) => !others.has(mark));
}

/** Node objects, their kubelets, and the controllers that follow them. */
export class Nodes {
  /** By node UID: the marks that no runner made. */
  private readonly foreignMarks = new Map<string, Set<string>>();
  /** By node name: what the node controller will do next unless the kubelet returns. */
  private readonly countdowns = new Map<string, () => void>();

  constructor(
    private readonly world: World,
    private readonly pods: Pods,
  ) {}

  get(name: string): Node {
    const node = this.world.view.nodes.get(name);
    if (!node) throw new Error(`There is no node ${name}`);
    return node;
  }

  /** A kubelet that finds a Node of its name takes it over, marks and all, and starts its pods afresh. */
  register(spec: NodeSpec, kubelet: Kubelet = { up: true }) {
    const { zone = "us-central1-a", machineType = "n2-standard-4", labels, ...given } = spec;
    const { catalogue } = this.world.settings;
    const fresh: Node = {
      uid: this.world.unique(),
      resourceVersion: "",
      createdAt: this.world.now(),
      annotations: {},
      taints: [],
      unschedulable: false,
      ready: "True",
      version: this.world.settings.version,
      allocatable: catalogue.allocatable(shapeOrGuess(catalogue, machineType)),
      ...given,
      labels: { ...wellKnownLabels(catalogue, spec.name, zone, machineType), ...labels },
    };
    const existing = this.world.view.nodes.get(spec.name);
    this.pods.kubelets.set(spec.name, kubelet);
    this.world.note(`node ${spec.name} joined`);
    this.put(existing ? { ...existing, version: fresh.version, allocatable: fresh.allocatable } : fresh);
    if (existing) this.unready(spec.name);
    this.setReady(spec.name, fresh.ready);
  }

  put(node: Node) {
    this.world.putNode(withSystemTaints(node));
    this.evictIntolerant(node.name, (taint) => !isCondition(taint));
  }

  /** A patch by anyone but a runner. */
  edit(name: string, patch: NodePatch) {
    const node = this.get(name);
    const after = patched(node, patch);
    this.foreignMarks.set(node.uid, new Set([...(this.foreignMarks.get(node.uid) ?? []), ...marksOnlyOn(after, node)]));
    this.apply(node, after, "someone marked");
  }

  patch(seen: Node, patch: NodePatch) {
    const node = this.world.view.nodes.get(seen.name);
    if (node?.uid !== seen.uid || (patch.taints && node.resourceVersion !== seen.resourceVersion)) {
      throw new Conflict(`node ${seen.name} has changed or gone`);
    }
    const after = patched(node, patch);
    const undone = marksOnlyOn(node, after).filter((mark) => this.foreignMarks.get(node.uid)?.has(mark));
    this.world.announce({ kind: "patchNode", node, after, undone });
    this.apply(node, after, "marked");
  }

  remove(node: Node) {
    const { name } = node;
    this.countdowns.get(name)?.();
    this.pods.kubelets.delete(name);
    this.foreignMarks.delete(node.uid);
    this.world.note(`node ${name} deleted`);
    this.world.removeNode(node);
    for (const { uid } of this.podsOn(name)) this.pods.resume(uid);
    this.world.after(KUBERNETES.orphanedPods, () => {
      if (!this.world.view.nodes.get(name)) for (const pod of this.podsOn(name)) this.pods.remove(pod);
    });
  }

  /** The kubelet falls silent, which the control plane takes a while to notice. */
  silence(name: string) {
    const kubelet = this.pods.kubelets.get(name);
    if (!kubelet?.up) return;
    kubelet.up = false;
    for (const { uid } of this.podsOn(name)) this.pods.resume(uid);
    this.countdown(name, KUBERNETES.nodeGrace, () => this.setReady(name, "Unknown"));
  }

  setReady(name: string, ready: Node["ready"]) {
    const node = this.get(name);
    const kubelet = this.pods.kubelets.get(name);
    if (kubelet) kubelet.up = ready === "True";
    if (node.ready !== ready) {
      this.world.note(`node ${name} is Ready=${ready}`);
      this.put({ ...node, ready });
    }
    if (ready !== "True") this.unready(name);
    for (const { uid } of this.podsOn(name)) this.pods.resume(uid);
    this.countdown(name, ready === "True" ? Infinity : KUBERNETES.toleration, () => {
      this.evictIntolerant(name, isCondition);
    });
  }

  private podsOn = (name: string) => this.world.view.pods.by("node", name);

  private unready(name: string) {
    for (const pod of this.podsOn(name)) if (pod.ready) this.pods.update(pod, { ready: false });
  }

  private countdown(name: string, ms: number, change: () => void) {
    this.countdowns.get(name)?.();
    this.countdowns.set(name, this.world.after(ms, change));
  }

  private apply(node: Node, after: Node, verb: string) {
    if (isDeepStrictEqual(node, after)) return;
    const removed = marksOnlyOn(node, after);
    for (const mark of removed) this.foreignMarks.get(node.uid)?.delete(mark);
    const changes = [...marksOnlyOn(after, node).map((it) => `+${it}`), ...removed.map((it) => `-${it}`)];
    if (changes.length) this.world.note(`${verb} node ${node.name}: ${changes.join(", ")}`);
    this.put(after);
  }

  private evictIntolerant(name: string, counts: (taint: Taint) => boolean) {
    const taints = this.get(name).taints.filter((taint) => taint.effect === "NoExecute" && counts(taint));
    if (!taints.length) return;
    for (const pod of this.podsOn(name).filter(isLive)) {
      if (!taints.every((taint) => tolerates(pod.placement.tolerations, taint))) this.pods.delete(pod);
    }
  }
}
