/** Takes up what the autoscaler asks of a pool. The pool owns its size, so a request that fails leaves no trace. */
import { release } from "../disruption/budget.js";
import type { Pass } from "../context.js";
import type { PoolRecord } from "../model/pool-record.js";
import { grow } from "./desired-size.js";
import { rulesIn } from "../rollout/strategies/rules.js";

export function mayScaleDown(record: PoolRecord, isNew: boolean): boolean {
  if (record.halt || record.recycling?.started) return false;
  return rulesIn(record)?.mayScaleDown(record.phase, isNew) ?? true;
}

export function takeDemand(pass: Pass) {
  const { record, spec, settings } = pass;
  if (!spec.demand || spec.demand.id === record.demand) return;
  const { id, add = {}, release: unneeded = [] } = spec.demand;
  record.demand = id;
  if (!settings.autoscaling) return;
  for (const [zone, count] of Object.entries(add)) grow(pass, zone, count);
  for (const member of pass.members) {
    const isAsked = member.machine && unneeded.includes(member.machine.providerId);
    if (isAsked && mayScaleDown(record, !pass.isOutdated(member))) release(pass, member);
  }
}
