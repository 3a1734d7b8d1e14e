/** Brings a status from the format that an earlier release stored to the present one, before it is parsed. */

type Fields = Record<string, unknown>;

interface StoredStatus {
  generation?: number;
  record?: { format?: number; retirements?: (Fields & { ready?: Fields })[] };
}

/** Release 0.1 called this field `generation`. */
export const withObservedGeneration = ({ generation, ...status }: StoredStatus) => ({
  observedGeneration: generation,
  ...status,
});

/** Format 1 had no ledger, so a rollout that is under way opens its accounts at the next decision. */
export function migratePoolStatus(stored: StoredStatus) {
  const status = withObservedGeneration(stored);
  if (status.record?.format !== 1) return status;
  const retirements = status.record.retirements?.map(({ ready, ...kept }) => ({
    ...kept,
    ...(ready && { unproven: Object.keys(ready) }),
  }));
  return { ...status, record: { ...status.record, format: 2, retirements } };
}
