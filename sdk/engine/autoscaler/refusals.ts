/** Brings what the pools have been refused, and what they have lost, into the class's own record. */
import { DAY, HOUR, MINUTE } from "../../spec/duration.js";
import { digest } from "../../spec/revision.js";
import { withRefusal } from "../provisioning/unavailable-offerings.js";
import type { Backoff } from "../model/pool-record.js";
import type { Group } from "./group.js";
import type { Tiers } from "./tiers.js";

/** Losses this close together are one round. */
const ROUND = 5 * MINUTE;

export function learnFromRefusals({ pools, record, now, settings, attempt }: Group, tiers: Tiers) {
  const rules = digest([settings.priorities, settings.priorityDefaults], 8);
  if (rules !== record.rules?.digest) record.rules = { digest: rules, at: now };
  if (attempt !== record.attempt) Object.assign(record, { attempt, backoffs: [], purchases: undefined });

  for (const pool of pools) {
    for (const { zone, failure, at } of pool.record.backoffs) {
      // The pool's own fallback may have got the machine after all.
      const rescued = pool.record.launches.some((it) => it.zone === zone && it.askedAt >= at);
      if (rescued || at < now - HOUR) continue;
      const rule = tiers.rankOf(pool, zone);
      const known = new Set(record.backoffs);
      const refused = { catalogue: pool.catalogue, zone, config: pool.template.nodeConfig, rule, failure };
      const backoffs = withRefusal(record.backoffs, refused, at);
      const { until = 0 } = backoffs.find((it) => !known.has(it)) ?? {};
      // What was tried before stays shut for as long, so that one request never circles back before it has reached the last.
      // A refusal of everything is not among that, as it would shut the later rules too.
      const isEarlier = (it: Backoff) => it.rule <= rule && it.failure.scope !== "all";
      record.backoffs = backoffs.map((it) => (isEarlier(it) && it.until < until ? { ...it, until } : it));
    }
    const { rounds = 0, at = 0 } = record.losses ?? {};
    const { lostAt = 0 } = pool.record;
    if (lostAt > at + ROUND) record.losses = { rounds: lostAt > at + DAY ? 1 : rounds + 1, at: lostAt };
  }
  record.moves = record.moves.filter((at) => at > now - HOUR);
}
