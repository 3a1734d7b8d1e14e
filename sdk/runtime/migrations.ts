/** Brings a pool's record from the format that an earlier release stored to the present one. */
import type { PoolRecord, Retirement, Rollout } from "../engine/record.js";

interface Format1 extends PoolRecord {
  rollout?: Rollout & { watched?: string };
  retirements: (Retirement & { ready?: Record<string, number> })[];
}

/** Format 1 had no ledger, so a rollout that is under way opens its accounts at the next decision. */
function fromFormat1({ rollout, retirements, ...rest }: Format1): PoolRecord {
  const withoutWatched = ({ watched: _watched, ...kept }: NonNullable<Format1["rollout"]>) => kept;
  return {
    ...rest,
    format: 2,
    ...(rollout && { rollout: withoutWatched(rollout) }),
    retirements: retirements.map(({ ready, ...kept }) => ({ ...kept, ...(ready && { unproven: Object.keys(ready) }) })),
  };
}

export const migrated = (record: PoolRecord): PoolRecord => (record.format === 1 ? fromFormat1(record) : record);
