/** Remembers what the cloud has refused and which machines never joined, so that neither is asked for again at once. */
import type { Catalogue } from "../../spec/catalogue.js";
import { HOUR, MINUTE, SECOND } from "../../spec/duration.js";
import type { MachineConfig } from "../../spec/node-config.js";
import type { Backoff, Launch, PoolRecord } from "../model/pool-record.js";
import type { Failure } from "../model/cluster.js";

/** Stock often returns within seconds. Five minutes is what GKE gives a priority rule. */
const FIRST = 5 * SECOND;
const LONGEST = 5 * MINUTE;
const FORGOTTEN_AFTER = HOUR;
const MOST = 100;

/** A machine that is asked for in a zone. */
export interface Ask {
  catalogue: Catalogue;
  zone: string;
  config: MachineConfig;
}

interface Refused extends Ask {
  rule: number;
  failure: Failure;
}

/** Names all that a refusal of this scope covers. */
function keyOf(scope: Failure["scope"], { catalogue, zone, config }: Ask) {
  const { machineType, spot, flexStart, localSsdCount } = config;
  const model = spot ? "spot" : flexStart ? "flex-start" : "on-demand";
  const { consumeReservationType, values } = config.reservationAffinity ?? {};
  const gpu = config.guestAccelerators?.[0]?.type;
  if (scope === "all") return "all";
  if (scope === "region")
    return [catalogue.regionOf(zone), catalogue.familyOf(machineType), model, gpu].join(" ").trim();
  return [zone, machineType, model, gpu, consumeReservationType, values, localSsdCount].join(" ").trim();
}

const covers = ({ key, failure }: Backoff, ask: Ask) => key === keyOf(failure.scope, ask);

/** The latest refusal that covers this machine, whether or not its time has run out. */
export const backoffFor = (backoffs: readonly Backoff[], ask: Ask) =>
  backoffs.filter((backoff) => covers(backoff, ask)).sort((a, b) => b.until - a.until)[0];

/** Whether it was for lack of stock of a machine that differs from this one in size alone. */
export function isSoldOutLike({ key, zone, machineType, failure }: Backoff, { catalogue, config }: Ask) {
  if (failure.kind !== "stockout" && failure.kind !== "reservation") return false;
  const isSameFamily = catalogue.familyOf(machineType) === catalogue.familyOf(config.machineType);
  return isSameFamily && key === keyOf("zone", { catalogue, zone, config: { ...config, machineType } });
}

/** A refusal during a backoff belongs to the same round of requests, and does not lengthen it. */
export function withRefusal(backoffs: readonly Backoff[], refused: Refused, now: number): Backoff[] {
  const { zone, config, rule, failure } = refused;
  const key = keyOf(failure.scope, refused);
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
export function noteCreated(record: PoolRecord, { askedAt }: Launch, ask: Ask) {
  record.backoffs = record.backoffs.filter((backoff) => backoff.at >= askedAt || !covers(backoff, ask));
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
