/** Takes up what the autoscaler asks of a pool. The pool owns its size, so a request that fails leaves no trace. */
import { release } from "../disruption/budget.js";
import type { ReconcileContext } from "../context.js";
import type { PoolRecord } from "../model/pool-record.js";
import { grow } from "./desired-size.js";
import { rulesIn } from "../rollout/strategies/rules.js";

export function mayScaleDown(record: PoolRecord, isNew: boolean): boolean {
  if (record.halt || record.recycling?.started) return false;
  return rulesIn(record)?.mayScaleDown(record.phase, isNew) ?? true;
}

export function applyScaleRequest(context: ReconcileContext) {
  const { record, spec, settings } = context;
  if (!spec.demand || spec.demand.id === record.demand) return;
  const { id, add = {}, release: unneeded = [] } = spec.demand;
  record.demand = id;
  if (!settings.autoscaling) return;
  for (const [zone, count] of Object.entries(add)) grow(context, zone, count);
  for (const member of context.members) {
    const isAsked = member.machine && unneeded.includes(member.machine.providerId);
    if (isAsked && mayScaleDown(record, !context.isOutdated(member))) release(context, member);
  }
}
