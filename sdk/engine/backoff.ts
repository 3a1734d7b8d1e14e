/** Remembers what the cloud has refused and which machines never joined, so that neither is asked for again at once. */
import { HOUR, MINUTE, SECOND } from "../spec/duration.js";
import { familyOf, regionOf } from "../spec/names.js";
import type { MachineConfig } from "../spec/node-config.js";
import type { Backoff, Launch, PoolRecord } from "./record.js";
import type { Failure } from "./world.js";

/** Stock often returns within seconds. Five minutes is what GKE gives a priority rule. */
const FIRST = 5 * SECOND;
const LONGEST = 5 * MINUTE;
const FORGOTTEN_AFTER = HOUR;
const MOST = 100;

interface Refused {
  zone: string;
  config: MachineConfig;
  rule: number;
  failure: Failure;
}

function keyOf(scope: Failure["scope"], zone: string, config: MachineConfig) {
  const model = config.spot ? "spot" : config.flexStart ? "flex-start" : "on-demand";
  const { consumeReservationType, values } = config.reservationAffinity ?? {};
  const gpu = config.guestAccelerators?.[0]?.type;
  if (scope === "all") return "all";
  if (scope === "region") return [regionOf(zone), familyOf(config.machineType), model, gpu].join(" ").trim();
  return [zone, config.machineType, model, gpu, consumeReservationType, values, config.localSsdCount].join(" ").trim();
}

/** The latest refusal that covers this machine, whether or not its time has run out. */
export function backoffFor(backoffs: readonly Backoff[], zone: string, config: MachineConfig) {
  const covering = backoffs.filter(({ key, failure }) => key === keyOf(failure.scope, zone, config));
  return covering.sort((a, b) => b.until - a.until)[0];
}

/** Whether it was for lack of stock of a machine that differs from this one in size alone. */
export const isSoldOutLike = ({ key, zone, machineType, failure }: Backoff, config: MachineConfig) =>
  (failure.kind === "stockout" || failure.kind === "reservation") &&
  familyOf(machineType) === familyOf(config.machineType) &&
  key === keyOf("zone", zone, { ...config, machineType });

/** A refusal during a backoff belongs to the same round of requests, and does not lengthen it. */
export function withRefusal(backoffs: readonly Backoff[], refused: Refused, now: number): Backoff[] {
  const { zone, config, rule, failure } = refused;
  const key = keyOf(failure.scope, zone, config);
  const last = backoffs.find((backoff) => backoff.key === key);
  if (last && last.until > now) return [...backoffs];
  const failures = (last?.failures ?? 0) + 1;
  const until = now + Math.min(FIRST * 2 ** (failures - 1), LONGEST);
  const others = backoffs.filter((backoff) => backoff !== last && backoff.at > now - FORGOTTEN_AFTER);
  return [...others, { key, zone, machineType: config.machineType, rule, failure, failures, at: now, until }].slice(
    -MOST,
  );
}

export function noteRefusal(record: PoolRecord, refused: Refused, now: number) {
  record.backoffs = withRefusal(record.backoffs, refused, now);
}

/** A machine that the cloud has created ends the refusals from before it was asked for. */
export function noteCreated(record: PoolRecord, { zone, askedAt }: Launch, config: MachineConfig) {
  const stillHolds = ({ key, failure, at }: Backoff) => at >= askedAt || key !== keyOf(failure.scope, zone, config);
  record.backoffs = record.backoffs.filter(stillHolds);
}

export function noteJoined(record: PoolRecord) {
  record.joinFailures = undefined;
}

/** Machines that were asked for before the last failure belong to the same round. */
export function noteJoinFailure(record: PoolRecord, { askedAt }: Launch, now: number) {
  const { rounds = 0, at = -Infinity } = record.joinFailures ?? {};
  if (askedAt >= at) record.joinFailures = { rounds: rounds + 1, at: now };
}

/** What failed for one revision says nothing of another. */
export function forgetFailures(record: PoolRecord) {
  record.joinFailures = undefined;
  record.backoffs = [];
}

/** The user may have mended a setting or a permission. A stockout is asked about again, but keeps its count. */
export function retryFailures(record: PoolRecord, now: number) {
  record.joinFailures = undefined;
  record.backoffs = record.backoffs
    .filter(({ failure }) => failure.kind !== "invalid" && failure.kind !== "denied")
    .map((backoff) => ({ ...backoff, until: Math.min(backoff.until, now) }));
}
