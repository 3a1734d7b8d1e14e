import { idOf } from "../engine/model/cluster-view.js";
import { matches, selectorOf } from "../engine/scheduling/selector.js";
import type { Pdb, EvictionReply, Labels, Pod, Selector } from "../engine/model/cluster.js";
import { isLive } from "../engine/workloads/pods.js";
import { type Pods } from "./pods.js";
import { KUBERNETES } from "./settings.js";
import type { Workloads } from "./workloads.js";
import type { World } from "./world.js";

type Amount = number | `${number}%`;

export interface BudgetSpec {
  name: string;
  namespace?: string;
  /** Default: `app: NAME`. */
  selector?: Labels | Selector;
  minAvailable?: Amount;
  /** Default: 1, unless `minAvailable` is given. */
  maxUnavailable?: Amount;
  unhealthyPodEvictionPolicy?: "IfHealthyBudget" | "AlwaysAllow";
  /** How long its status stays behind its spec. Default: 0. */
  staleFor?: number;
}

/** Returns its reason to refuse the eviction, or nothing to let it through. */
export type Webhook = (pod: Pod) => string | undefined | void;

interface Entry {
  spec: BudgetSpec;
  budget: Pdb;
  members: Map<string, Pod>;
}

const resolve = (amount: Amount, total: number) =>
  typeof amount === "number" ? amount : Math.ceil((parseFloat(amount) * total) / 100);

const isSelector = (selector: Labels | Selector): selector is Selector => Array.isArray(selector);

/** A budget that is relative to the replicas fails over a pod whose owner has no scale to read them from. */
function failureOver(pods: Pod[]) {
  const owner = pods.find((pod) => pod.owner && pod.runsToCompletion)?.owner;
  return owner && `${owner.kind} does not implement the scale subresource`;
}

/** The disruption controller and the Eviction API. */
export class Budgets {
  readonly webhooks = new Set<Webhook>();
  private readonly entries = new Map<string, Entry>();
  private readonly dirty = new Set<Entry>();

  constructor(
    private readonly world: World,
    private readonly pods: Pods,
    private readonly workloads: Workloads,
  ) {
    world.podChanged.on((before, after) => {
      const pod = after ?? before;
      if (!pod) return;
      for (const entry of this.covering(pod)) {
        if (after) entry.members.set(pod.uid, pod);
        else entry.members.delete(pod.uid);
        this.dirty.add(entry);
      }
    });
    world.reconciling.on(() => {
      for (const entry of this.dirty) this.recount(entry);
      this.dirty.clear();
    });
  }

  /** Replaces a budget of the same name. */
  add(spec: BudgetSpec) {
    const { name, namespace = "default", selector: given = { app: name }, staleFor = 0 } = spec;
    const selector = isSelector(given) ? given : selectorOf(given);
    const covered = this.world.view.pods.by("namespace", namespace).filter((pod) => matches(selector, pod.labels));
    const budget: Pdb = {
      namespace,
      name,
      resourceVersion: "",
      selector,
      ...{ allowed: 0, healthy: 0, desired: 0, expected: 0 },
      stale: staleFor > 0,
      evictsUnhealthy: spec.unhealthyPodEvictionPolicy === "AlwaysAllow",
      disrupted: [],
    };
    const entry = { spec, budget, members: new Map(covered.map((pod) => [pod.uid, pod])) };
    this.entries.set(idOf(budget), entry);
    this.recount(entry, {});
    if (staleFor) this.world.after(staleFor, () => this.recount(entry, { stale: false }));
  }

  remove(id: string) {
    this.entries.delete(id);
    this.world.view.pdbs.remove(id);
    this.world.touch();
  }

  evict(seen: Pod, gracePeriod?: number): EvictionReply {
    const reply = this.answer(seen, gracePeriod);
    const id = idOf(seen);
    if ("message" in reply) this.world.note(`eviction of ${id} refused: ${reply.message}`);
    else this.world.note(reply.kind === "gone" ? `eviction of ${id} came too late` : `evicted ${id} from ${seen.node}`);
    return reply;
  }

  /** What the budgets would say to the pod's eviction. `spends` is the budget that it would draw on. */
  verdict(pod: Pod): { refusal?: EvictionReply; spends?: Pdb } {
    if (!isLive(pod) || pod.phase === "Pending") return {};
    const [budget, another] = this.world.view.pdbsOf(pod);
    if (!budget) return {};
    if (another) return { refusal: { kind: "refused", message: "This pod has more than one PodDisruptionBudget" } };
    const { name, healthy, desired } = budget;
    if (!pod.ready && (budget.evictsUnhealthy || healthy >= desired)) return {};
    if (!budget.stale && budget.allowed > 0) return { spends: budget };
    const why = budget.stale
      ? "is still being processed"
      : `needs ${desired} healthy pods and has ${healthy} currently`;
    return { refusal: { kind: "budget", message: `The disruption budget ${name} ${why}` } };
  }

  private answer(seen: Pod, gracePeriod?: number): EvictionReply {
    for (const webhook of this.webhooks) {
      const message = webhook(seen);
      if (message) return { kind: "refused", message };
    }
    const pod = this.pods.named(idOf(seen));
    if (!pod) return { kind: "gone" };
    const { refusal, spends } = this.verdict(pod);
    if (refusal) return refusal;
    if (pod.uid !== seen.uid) {
      // The API server spends the budget before it checks the UID.
      if (spends) this.waste(spends, pod.name);
      return { kind: "gone" };
    }
    this.world.announce({ kind: "evict", pod });
    this.pods.delete(pod, gracePeriod);
    return { kind: "evicted" };
  }

  private waste(budget: Pdb, name: string) {
    const entry = this.entries.get(idOf(budget));
    if (!entry) return;
    this.recount(entry, { disrupted: [...budget.disrupted, name] });
    this.world.after(KUBERNETES.disruptionTimeout, () => {
      this.recount(entry, { disrupted: entry.budget.disrupted.filter((it) => it !== name) });
    });
  }

  private covering = (pod: Pod) => this.world.view.pdbsOf(pod).flatMap((it) => this.entries.get(idOf(it)) ?? []);

  private recount(entry: Entry, change?: Partial<Pdb>) {
    if (this.entries.get(idOf(entry.budget)) !== entry) return;
    const budget = { ...entry.budget, ...change };
    const { minAvailable, maxUnavailable = 1 } = entry.spec;
    const pods = [...entry.members.values()];
    const healthy = pods.filter((pod) => pod.ready && isLive(pod) && !budget.disrupted.includes(pod.name)).length;
    const failure = typeof minAvailable === "number" ? undefined : failureOver(pods);
    const expected = typeof minAvailable === "number" ? pods.length : this.scaleOf(pods);
    const desired =
      minAvailable === undefined
        ? Math.max(0, expected - resolve(maxUnavailable, expected))
        : resolve(minAvailable, expected);
    const same = healthy === budget.healthy && desired === budget.desired && expected === budget.expected;
    if (!change && same && failure === budget.failure) return;
    const allowed = expected > 0 && !failure ? Math.max(0, healthy - desired) : 0;
    entry.budget = { ...budget, healthy, desired, expected, allowed, failure, resourceVersion: this.world.unique() };
    this.world.view.pdbs.put(entry.budget);
    this.world.touch();
  }

  /** The replicas that the pods' controllers ask for. A released pod has none. Replicas share one `owner`, which saves most look-ups. */
  private scaleOf(pods: Pod[]): number {
    const samples = new Map(pods.flatMap((pod) => (pod.released ? [] : [[pod.owner, pod]]))).values();
    const workloads = new Set([...samples].flatMap((pod) => this.workloads.of(pod) ?? []));
    return [...workloads].reduce((sum, { kind, replicas }) => sum + (kind === "DaemonSet" ? 0 : replicas), 0);
  }
}
