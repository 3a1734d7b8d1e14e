import type { Catalogue } from "../spec/catalogue.js";
import { MINUTE } from "../spec/duration.js";
import { Label } from "../spec/names.js";
import type { Template } from "../spec/node-config.js";
import type { PoolSpec, PoolSecret } from "../spec/stored.js";
import { Accounts } from "./workloads/accounts.js";
import { Effects, type Memory } from "./effects.js";
import type { ClusterView } from "./model/cluster-view.js";
import type { Ledger } from "./workloads/ledger.js";
import { type PoolMember, membersOf } from "./model/pool-member.js";
import { holdOn } from "./model/node-commands.js";
import { newRecord, type PoolRecord } from "./model/pool-record.js";
import type { Machine, Node } from "./model/cluster.js";

const USUAL_BOOT = MINUTE;

/** Another pool of the cluster, as its custom resource shows it. Pools know of each other in no other way. */
export interface Peer {
  name: string;
  deleting: boolean;
  /** The provider IDs of the machines that it is removing. */
  retiring: ReadonlySet<string | undefined>;
  /** Those of them that the autoscaler has let go. */
  unneeded: readonly string[];
  /** It has `claimed` the cluster's one turn to recycle, or has it. One that is `heldUp` waits for a person. */
  recycling?: "claimed" | "working" | "heldUp";
  ledger: Ledger;
  /** `ready` has the revision that its spec asks for. */
  standing: "ready" | "rolling" | "rolledBack";
  /** The end of its soak, or the opening of its window. */
  restsUntil?: number;
  predecessors: readonly string[];
}

/** All that a decision depends on. */
export interface Observation {
  pool: string;
  ownerId: string;
  spec: PoolSpec;
  sealed: Omit<PoolSecret, "cloud">;
  record: PoolRecord | undefined;
  /** The record's `workloads`, parsed. */
  ledger: Ledger;
  view: ClusterView;
  catalogue: Catalogue;
  /** Complete: a machine that is missing here is known to be gone. */
  machines: readonly Machine[];
  /** How long the pool's last machines took to become Ready nodes. */
  bootTime?: number;
  cloudChoosesNames?: boolean;
  peers: readonly Peer[];
  memory: Memory;
  now: number;
  /** New for each decision. Machine names and request ids come from it. */
  seed: string;
}

/** One decision in the making, with its own copy of the record. */
export class ReconcileContext extends Effects {
  readonly record: PoolRecord;
  readonly members: PoolMember[];
  readonly view: ClusterView;
  readonly catalogue: Catalogue;
  readonly spec: PoolSpec;
  readonly settings: PoolSpec["settings"];
  readonly drain: PoolSpec["settings"]["drain"];
  readonly accounts: Accounts;
  private grouped?: { count: number; byZone: Map<string, PoolMember[]> };

  constructor(readonly observed: Observation) {
    super(observed.now, observed.memory);
    this.view = observed.view;
    this.catalogue = observed.catalogue;
    this.spec = observed.spec;
    this.settings = observed.spec.settings;
    this.drain = this.settings.drain;
    this.accounts = new Accounts(
      observed.view,
      observed.ledger,
      observed.peers.map((peer) => peer.ledger),
    );
    this.record = observed.record ? structuredClone(observed.record) : newRecord(observed.spec, observed.now);
    // Machines that are older than the record have answered the last request already.
    if (!observed.record && observed.machines.length) this.record.demand = observed.spec.demand?.id;
    this.members = membersOf(observed.machines, observed.view, this.record);
  }

  /** A decision only ever adds members, so their number tells whether they have to be grouped again. */
  inZone(zone: string): readonly PoolMember[] {
    const { members } = this;
    if (this.grouped?.count !== members.length)
      this.grouped = { count: members.length, byZone: Map.groupBy(members, (member) => member.zone) };
    return this.grouped.byZone.get(zone) ?? [];
  }

  /** The spec's zones, and then any others that still hold a machine. */
  zones = () => [...new Set([...this.settings.nodeLocations, ...this.members.map((member) => member.zone)])];

  template = (revision: string): Template | undefined => this.observed.sealed.templates[revision];

  isOutdated = (member: PoolMember) => member.revision !== this.record.target;

  /** From the request for a machine until its node counts. It is an estimate, on which only speed may depend. */
  get launchTime() {
    return (this.observed.bootTime ?? USUAL_BOOT) + this.settings.health.stableFor;
  }

  /** Once the canary has passed, pods need not wait out the stable period of each further node. */
  takesPodsEarly = ({ stabilizing }: PoolMember) =>
    stabilizing === true &&
    this.record.rollout?.verified === true &&
    this.settings.upgradeSettings.movePodsAhead &&
    !this.observed.sealed.hooks?.afterReady?.length;

  /** An operator's hold on the member. Only a teardown passes one. */
  holdOf = ({ node }: PoolMember) => (this.spec.deleting === "teardown" ? undefined : holdOn(node));

  /** The nodes of the whole cluster that an evicted pod could go to and stay on. */
  openNodes(
    closedPools = this.observed.peers.flatMap((peer) => (peer.deleting ? peer.name : [])) as readonly string[],
  ) {
    const isUnproven = (member: PoolMember) =>
      !member.initialized && !this.takesPodsEarly(member) && this.settings.upgradeSettings.waitForSpot;
    const own = new Set(this.members.map((member) => (member.termination ?? isUnproven(member)) && member.node));
    const isGoing = (node: Node) =>
      own.has(node) ||
      closedPools.includes(node.labels[Label.pool] ?? "") ||
      this.observed.peers.some((peer) => peer.retiring.has(node.providerId));
    return this.view.nodes.all().filter((node) => node.ready === "True" && !node.unschedulable && !isGoing(node));
  }
}
