import type { Template } from "../spec/node-config.js";
import type { PoolSpec, Sealed } from "../spec/stored.js";
import { Agenda, type Memory } from "./agenda.js";
import type { ClusterView } from "./cluster-view.js";
import { type Member, membersOf } from "./members.js";
import { newRecord, type Phase, type PoolRecord } from "./record.js";
import type { Machine } from "./world.js";

/** All that a decision depends on. */
export interface Observation {
  pool: string;
  ownerId: string;
  spec: PoolSpec;
  sealed: Omit<Sealed, "cloud">;
  record: PoolRecord | undefined;
  view: ClusterView;
  /** Complete: a machine that is missing here is known to be gone. */
  machines: readonly Machine[];
  /** Another pool has a recycle under way. */
  othersRecycling: boolean;
  /** That recycle waits for a person or for a long time. */
  othersHeldUp?: boolean;
  /** The machines that other pools are retiring, by provider ID, each with its pool. */
  othersRetiring: ReadonlyMap<string | undefined, string>;
  memory: Memory;
  now: number;
  /** New for each decision. Machine names and request ids come from it. */
  seed: string;
}

/** One decision in the making, with its own copy of the record. */
export class Pass extends Agenda {
  readonly record: PoolRecord;
  readonly members: Member[];
  readonly view: ClusterView;
  readonly spec: PoolSpec;
  readonly settings: PoolSpec["settings"];

  constructor(readonly seen: Observation) {
    super(seen.now, seen.memory);
    this.view = seen.view;
    this.spec = seen.spec;
    this.settings = seen.spec.settings;
    this.record = seen.record ? structuredClone(seen.record) : newRecord(seen.spec, seen.now);
    // Machines that are older than the record have answered the last request already.
    if (!seen.record && seen.machines.length) this.record.demand = seen.spec.demand?.id;
    this.members = membersOf(seen.machines, seen.view, this.record);
  }

  inZone = (zone: string) => this.members.filter((member) => member.zone === zone);

  /** The spec's zones, and then any others that still hold a machine. */
  zones = () => [...new Set([...this.settings.nodeLocations, ...this.members.map((member) => member.zone)])];

  template = (revision: string): Template | undefined => this.seen.sealed.templates[revision];

  isOutdated = (member: Member) => member.revision !== this.record.target;

  enter(phase: Phase) {
    if (this.record.phase !== phase) this.tell({ kind: "phase", phase });
    this.record.phase = phase;
  }
}
