/** Holds every pool of one cluster to the eleven guarantees. An adapter tells it what happens. */
import type { V1Node } from "@kubernetes/client-node";
import { blindness } from "./blindness.js";
import { budget } from "./budget.js";
import { canary } from "./canary.js";
import { harm } from "./harm.js";
import { killAnywhere } from "./kill-anywhere.js";
import type { Invariant, Rule } from "./model/invariant.js";
import { NodeHistory } from "./model/node-history.js";
import { PoolHistory } from "./model/pool-history.js";
import type { Act, Applied, Outcome, PoolResource, Request, World } from "./model/world.js";
import { noChange } from "./no-change.js";
import { noLeak } from "./no-leak.js";
import { ownership } from "./ownership.js";
import { secrets } from "./secrets.js";
import { waits } from "./waits.js";
import { workloads } from "./workloads.js";

export type { Rule };

const GUARANTEES: Record<string, Invariant> = {
  Budget: budget,
  Workloads: workloads,
  Canary: canary,
  "No leak": noLeak,
  Ownership: ownership,
  "Blindness is not emptiness": blindness,
  "Kill it anywhere": killAnywhere,
  Secrets: secrets,
  "No change without cause": noChange,
  "Harm never passes as success": harm,
  "Every wait ends or asks": waits,
};

export interface JudgeOptions {
  waive?: Rule[];
  /** Text that must show nowhere, besides join tokens. */
  secrets?: string[];
}

export class Judge {
  private readonly waived: Set<Rule>;
  private readonly secrets: string[];
  private readonly history: NodeHistory;
  private readonly pools = new Map<string, PoolHistory>();
  private readonly invariants: ReturnType<Invariant>[];

  /** `onBreach` is given a sentence such as `Budget (floor): ...`. */
  constructor(
    private readonly world: World,
    onBreach: (breach: string) => void,
    { waive = [], secrets = [] }: JudgeOptions = {},
  ) {
    this.waived = new Set(waive);
    this.secrets = [...secrets];
    this.history = new NodeHistory(world);
    this.invariants = Object.entries(GUARANTEES).map(([title, invariant]) =>
      invariant({
        world,
        history: this.history,
        secrets: this.secrets,
        breach: (rule, what) => this.waived.has(rule) || onBreach(`${title} (${rule}): ${what}`),
      }),
    );
  }

  waive(...rules: Rule[]) {
    for (const rule of rules) this.waived.add(rule);
  }

  keepSecret(...texts: string[]) {
    this.secrets.push(...texts);
  }

  act(act: Act) {
    const machine = "machine" in act ? act.machine : this.world.machineOf(act.node);
    const pool = this.pools.get(machine?.pool ?? "");
    pool?.noteAct(act);
    for (const it of this.invariants) {
      if (pool) it.onAct?.(act, pool);
      else it.onStrayAct?.(act);
    }
    this.history.noteAct(act);
  }

  request(request: Request) {
    for (const it of this.invariants) it.onRequest?.(request);
  }

  nodeChanged(before: V1Node | undefined, after: V1Node) {
    // A node that has proved itself stays proven, so that is settled before it can fail.
    if (before) this.pools.get(this.world.machineOf(before)?.pool ?? "")?.isProven(before);
    this.history.noteChange(before, after);
  }

  poolChanged(resource: PoolResource) {
    const { name, uid } = resource.metadata;
    const known = this.pools.get(name);
    const before = known?.resource.metadata.uid === uid ? known.resource : undefined;
    const pool = known && before ? known : new PoolHistory(this.world, this.history, resource);
    this.pools.set(name, pool);
    pool.noteChange(resource);
    for (const it of this.invariants) it.onPoolChange?.(pool, before);
    pool.closeWork();
  }

  applied(applied: Applied) {
    for (const it of this.invariants) it.onApplied?.(applied);
  }

  /** An Event, a printed line or an error. */
  text(where: string, text: string) {
    for (const it of this.invariants) it.onText?.(where, text);
  }

  outcome(outcome: Outcome) {
    const pool = this.pools.get(outcome.pool);
    if (pool) for (const it of this.invariants) it.onOutcome?.(outcome, pool);
  }

  atRest(name: string) {
    const pool = this.pools.get(name);
    if (pool) for (const it of this.invariants) it.atRest?.(pool);
  }
}
