/** Takes up what the autoscaler asks of a pool. The pool owns its size, so a request that fails leaves no trace. */
import { release } from "./arbiter.js";
import type { Pass } from "./pass.js";
import type { PoolRecord } from "./record.js";

/** Blue never scales, except while autoscaled blue-green waits. Green scales down from the soak on, or there always. */
export function mayScaleDown({ rollout, phase, halt, recycling }: PoolRecord, isGreen: boolean): boolean {
  if (halt || recycling?.started) return false;
  if (!rollout || phase === "Converging") return true;
  if (rollout.strategy === "autoscaled blue-green") return isGreen || phase === "WaitingToDrain";
  return phase === "Soaking" && isGreen;
}

export function takeDemand(pass: Pass) {
  const { record, spec, settings } = pass;
  if (!spec.demand || spec.demand.id === record.demand) return;
  const { id, add = {}, release: unneeded = [] } = spec.demand;
  record.demand = id;
  if (!settings.autoscaling) return;
  for (const [zone, count] of Object.entries(add)) record.sizes[zone] = (record.sizes[zone] ?? 0) + count;
  for (const member of pass.members) {
    const isAsked = member.machine && unneeded.includes(member.machine.providerId);
    if (isAsked && mayScaleDown(record, !pass.isOutdated(member))) release(pass, member);
  }
}
