/** The conditions of both custom resources, which `kubectl wait` and GitOps tools read. */
import { z } from "zod";
import { timeOf } from "../status/messages.js";

const condition = z.object({
  /** `Ready`: it is as its spec asks. `Progressing`: work is under way. `Degraded`: it needs a person. */
  type: z.enum(["Ready", "Progressing", "Degraded"]),
  status: z.enum(["True", "False"]),
  /** The phase, or why the work has stopped. */
  reason: z.string(),
  message: z.string(),
  lastTransitionTime: z.string(),
  observedGeneration: z.int(),
});
export type Condition = z.output<typeof condition>;

export const commonStatusFields = {
  /** The generation of the spec that this status answers. */
  observedGeneration: z.int(),
  /** `Ready`, `Progressing` and `Degraded`. One of them is true, unless an operator has stopped the work. */
  conditions: z.array(condition).default([]),
};

type Standing = Pick<Condition, "reason" | "message" | "observedGeneration"> & Partial<Pick<Condition, "type">>;

/** `standing` names the one condition that is true, if any is. */
export function conditionsOf(standing: Standing, before: Condition[] = [], now: number): Condition[] {
  return condition.shape.type.options.map((type) => {
    const status = type === standing.type ? "True" : "False";
    const unchanged = before.find((it) => it.type === type && it.status === status);
    const message = type === (standing.type ?? "Ready") ? standing.message : "";
    return { ...standing, type, status, message, lastTransitionTime: unchanged?.lastTransitionTime ?? timeOf(now) };
  });
}
