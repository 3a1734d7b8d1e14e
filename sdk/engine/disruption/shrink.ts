/** Chooses the nodes that go when zones have too many. A shrink that would strand a pod removes none. */
import { LIMITS } from "../../spec/limits.js";
import { countOf, isProvisioned, type PoolMember } from "../model/pool-member.js";
import type { ReconcileContext } from "../context.js";
import { scaleDownOrder } from "./scale-down-order.js";
import { strandedBy } from "../scheduling/stranding.js";

/** Each try packs the pods of all the chosen nodes into the rest of the cluster. */
const TRIES = 10;

export interface Excess {
  candidates: PoolMember[];
  /** How many of them are too many. */
  count: number;
}

/** Those that may start now. A request that has no answer yet is settled first, and holds its turn. */
export function chooseToRemove(context: ReconcileContext, excesses: Excess[]): PoolMember[] {
  if (!excesses.length) return [];
  const { deleting } = context.spec;
  const atOnce = deleting === "teardown" ? LIMITS.teardownsAtOnce : context.settings.upgradeSettings.maxParallel;
  const slots = Math.max(0, atOnce - countOf(context.members, (it) => it.termination));
  const lines = excesses.map(({ candidates, count }) => {
    const free = candidates.filter((member) => !context.holdOf(member));
    if (free.length < count)
      for (const hold of candidates.flatMap((it) => context.holdOf(it) ?? [])) context.wait(hold, "stuck");
    return { line: scaleDownOrder(free).map(({ member }) => member), count };
  });
  const heads = () => lines.flatMap(({ line, count }) => line.slice(0, count));
  const startNow = () => {
    context.queued ||= slots < heads().length;
    return heads().slice(0, slots).filter(isProvisioned);
  };
  // A deletion has had its own check.
  if (!slots || deleting || context.drain.onTimeout === "force") return startNow();

  // The whole shrink was checked before its first node went, so later nodes only have to find room for themselves.
  const underWay = context.members.filter((member) => member.termination?.cause === "resize");
  const check = () =>
    strandedBy(context, { going: underWay.length ? [...underWay, ...heads().slice(0, slots)] : heads() });
  const atFirst = check();
  for (let stranded = atFirst, tries = 0; tries < TRIES; stranded = check(), tries++) {
    if (!stranded.length) return startNow();
    const awkward = new Set(stranded.map(({ member }) => member));
    const passedOver = lines.filter(({ line, count }) => {
      const index = line.findIndex((member) => awkward.has(member));
      return index >= 0 && line.length > count && line.splice(index, 1);
    });
    if (!passedOver.length) break;
  }
  const isChanging = context.members.some((member) => member.launch ?? member.termination);
  if (isChanging) context.queued = true;
  else context.wait({ kind: "blocked", holds: atFirst.map(({ hold }) => hold), shrinking: true }, "stuck");
  return [];
}
