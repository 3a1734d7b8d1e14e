/** Takes up what the autoscaler asks of a pool. The pool owns its size, so a request that fails leaves no trace. */
import { countOf, isStanding, type Member } from "./members.js";
import { outageIn } from "./outage.js";
import type { Pass } from "./pass.js";
import type { PoolRecord } from "./record.js";
import { grant } from "./arbiter.js";

/** Blue never scales, except while autoscaled blue-green waits. Green scales down from the soak on, or there always. */
export function mayScaleDown({ rollout, phase, halt, recycling }: PoolRecord, isGreen: boolean): boolean {
  if (halt || recycling?.started) return false;
  if (!rollout || phase === "Converging") return true;
  if (rollout.strategy === "autoscaled blue-green") return isGreen || phase === "WaitingToDrain";
  return phase === "Soaking" && isGreen;
}

/** In blue-green, only green counts toward the pool's size. */
export const hasColours = ({ rollout }: PoolRecord) =>
  Boolean(rollout?.begun && rollout.strategy.endsWith("blue-green"));

export function resize(pass: Pass, member: Member, by: 1 | -1) {
  const { record } = pass;
  if (!hasColours(record) || !pass.isOutdated(member))
    record.sizes[member.zone] = (record.sizes[member.zone] ?? 0) + by;
}

export function takeDemand(pass: Pass) {
  const { record, spec, settings } = pass;
  if (!spec.demand || spec.demand.id === record.demand) return;
  const { id, add = {}, release = [] } = spec.demand;
  record.demand = id;
  if (!settings.autoscaling) return;
  for (const [zone, count] of Object.entries(add)) record.sizes[zone] = (record.sizes[zone] ?? 0) + count;
  for (const member of pass.members.filter(({ machine }) => machine && release.includes(machine.providerId))) {
    if (!isStanding(member) || !mayScaleDown(record, !pass.isOutdated(member)) || outageIn(pass, member.zone)) continue;
    resize(pass, member, -1);
    grant(pass, member, "unneeded", record.sizes[member.zone] ?? 0);
  }
}

/** Growth that the cloud refuses is given up, so that the autoscaler can look elsewhere. A replacement never is. */
export function giveUp(pass: Pass, member: Member) {
  const { rollout, recycling, sizes } = pass.record;
  const replacing = recycling?.started ?? (rollout?.strategy === "surge" || rollout?.strategy === "blue-green");
  if (!pass.settings.autoscaling || replacing) return;
  const counts = (it: Member) =>
    (it.machine ?? it.launch) && !it.retirement && (!hasColours(pass.record) || !pass.isOutdated(it));
  sizes[member.zone] = Math.min(sizes[member.zone] ?? 0, countOf(pass.inZone(member.zone), counts));
}
