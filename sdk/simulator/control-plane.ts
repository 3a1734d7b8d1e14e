import { ClusterView, idOf, type Table } from "../engine/model/cluster-view.js";
import { type Cluster, type ClusterEvent, type Doc, type Lease, type Watch } from "../runtime/ports.js";
import { Budgets } from "./budgets.js";
import { MemoryDocs } from "./docs.js";
import { Nodes } from "./nodes.js";
import { Pods } from "./pods.js";
import { Scheduler } from "./scheduler.js";
import { Tokens } from "./tokens.js";
import { Volumes } from "./volumes.js";
import { Workloads } from "./workloads.js";
import type { World } from "./world.js";

export function copyTable<T, Index extends string>(from: Table<T, Index>, to: Table<T, Index>) {
  for (const item of from.all()) to.put(item);
}

export function copyView(from: ClusterView): ClusterView {
  const to = new ClusterView();
  for (const name of Object.keys(to) as Exclude<keyof ClusterView, `${string}Of`>[]) {
    copyTable(from[name] as Table<unknown>, to[name] as Table<unknown>);
  }
  return to;
}

/** The simulated API server, with the controllers behind it. */
export class ControlPlane {
  readonly pods: Pods;
  readonly scheduler: Scheduler;
  readonly nodes: Nodes;
  readonly workloads: Workloads;
  readonly budgets: Budgets;
  readonly tokens: Tokens;
  readonly pools: MemoryDocs;
  readonly classes: MemoryDocs;
  readonly leases: MemoryDocs<Lease>;
  readonly secrets: MemoryDocs;
  readonly events: (ClusterEvent & { at: number })[] = [];
  /** While watches are disconnected: what they still show, and whether calls fail too. */
  outage?: {
    view: ClusterView;
    pools: ReadonlyMap<string, Doc>;
    classes: ReadonlyMap<string, Doc>;
    unreachable: boolean;
  };

  constructor(private readonly world: World) {
    const volumes = new Volumes(world);
    this.pods = new Pods(world, volumes);
    this.nodes = new Nodes(world, this.pods);
    this.workloads = new Workloads(world, this.pods, volumes);
    this.scheduler = new Scheduler(world, this.pods);
    this.budgets = new Budgets(world, this.pods, this.workloads);
    this.tokens = new Tokens(world);
    this.pools = new MemoryDocs(world, true);
    this.classes = new MemoryDocs(world, true);
    this.leases = new MemoryDocs(world);
    this.secrets = new MemoryDocs(world);
  }

  blind({ empty = false, unreachable = true }) {
    const view = empty ? new ClusterView() : copyView(this.world.view);
    this.setOutage({
      view,
      pools: new Map(empty ? [] : this.pools.all),
      classes: new Map(empty ? [] : this.classes.all),
      unreachable,
    });
    return () => this.setOutage(undefined);
  }

  /** One client's port. `deliver` hands it a watch's notice, in its own time. */
  client(deliver: (notice: () => void) => void): Cluster {
    const { world, pods, nodes, tokens } = this;
    const { view, settings } = world;
    const watches = new Set<Watch>();
    const write = async <T>(change: () => T) => world.step(change);
    return {
      now: world.now,
      identify: async () => ({ id: settings.clusterId, version: settings.version }),
      install: async () => {},
      watch: async (onChange) => {
        const watch = this.watch(onChange, deliver);
        watches.add(watch);
        return watch;
      },
      pools: this.pools,
      classes: this.classes,
      leases: this.leases,
      secrets: this.secrets,
      whoAmI: async () => "simulated",
      nodes: async () => view.nodes.all(),
      podsOn: async (node) => [...view.pods.by("node", node)],
      podRefusalOf: async (owner) => this.workloads.named(`${owner.kind} ${idOf(owner)}`)?.lastRefusal,
      // The simulator has no CronJobs, and a forecast takes it that every hook passes at once.
      runCronJob: async () => ({ state: "passed", detail: "" }),
      patchNode: (node, patch) => write(() => nodes.patch(node, patch)),
      deleteNode: ({ name, uid }) =>
        write(() => {
          const node = view.nodes.get(name);
          if (node?.uid !== uid) return;
          world.announce({ kind: "deleteNode", node });
          nodes.remove(node);
        }),
      evict: (pod, gracePeriod) => write(() => this.budgets.evict(pod, gracePeriod)),
      deletePod: ({ uid }, gracePeriod) =>
        write(() => {
          const pod = view.pods.get(uid);
          if (!pod) return;
          world.announce({ kind: "deletePod", pod });
          world.note(`deleted pod ${idOf(pod)}`);
          pods.delete(pod, gracePeriod);
        }),
      releasePod: (pod, pool) => write(() => this.workloads.setReleased(pod, { pool, hash: "simulated" })),
      returnPod: (pod) => write(() => this.workloads.setReleased(pod, undefined)),
      issueJoinToken: async (machine, ttl) => tokens.issue(machine, ttl),
      revokeJoinToken: async (machine) => tokens.revoke(machine),
      emit: (event) =>
        write(() => {
          this.events.push({ ...event, at: world.now() });
          world.note(`event ${event.reason}: ${event.message}`);
        }),
      close: async () => watches.forEach((watch) => watch.close()),
    };
  }

  private setOutage(outage: ControlPlane["outage"]) {
    this.world.step(() => {
      this.outage = outage;
      this.world.note(`watches ${outage ? "disconnected" : "reconnected"}`);
      this.world.touch();
    });
  }

  /** Shows the truth itself, so that no copy has to be kept. Changes of one instant share a notice where they can. */
  private watch(onChange: () => void, deliver: (notice: () => void) => void): Watch {
    const shown = () => this.outage ?? { view: this.world.view, pools: this.pools.all, classes: this.classes.all };
    let [open, due, lastOutage] = [true, false, this.outage];
    const unsubscribe = this.world.shown.on(() => {
      if (due || (this.outage && this.outage === lastOutage)) return;
      due = true;
      deliver(() => {
        [due, lastOutage] = [false, this.outage];
        if (open) onChange();
      });
    });
    return {
      get view() {
        return shown().view;
      },
      get pools() {
        return shown().pools;
      },
      get classes() {
        return shown().classes;
      },
      syncError: () => this.outage && "the watch is disconnected",
      close() {
        open = false;
        unsubscribe();
      },
    };
  }
}
