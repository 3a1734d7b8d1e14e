import { z } from "zod";

/** `field` is a dotted path from the checked object, and is empty for the object itself. */
export type Refuse = (field: string, message: string) => void;

/**
 * A check of several fields together. Zod skips a refinement once any field is malformed, which would have users mend
 * an input in rounds. This one runs on what there is, and says nothing of a field that already has a fault.
 */
export function crossCheck<Value>(check: (value: Value, refuse: Refuse) => void) {
  const run = (value: Value, context: z.RefinementCtx) => {
    const faults = context.issues.flatMap(({ code, path = [] }) =>
      code === "unrecognized_keys" ? [] : path.join("."),
    );
    if (faults.includes("")) return;
    try {
      check(value, (field, message) => {
        if (faults.some((fault) => `${field}.`.startsWith(`${fault}.`))) return;
        const path = field ? field.split(".").map((key) => (/^\d+$/.test(key) ? Number(key) : key)) : [];
        context.addIssue({ code: "custom", path, message });
      });
    } catch (error) {
      // The check has stumbled on a malformed field, whose own fault is reported.
      if (!faults.length) throw error;
    }
  };
  return z.superRefine(run, { when: () => true });
}
