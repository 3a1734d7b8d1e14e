/** What a decision tells people: the status in the cluster, and Events. */
import type { Decision } from "../../engine/reconcile.js";
import type { PoolEvent, Wait } from "../../engine/model/reasons.js";
import type { PoolSecret } from "../../spec/stored.js";
import { type Condition, conditionsOf } from "../store/conditions.js";
import { describe, describeStop, isWarning } from "./messages.js";
import type { Session } from "../session.js";
import type { PoolDoc, PoolStatus } from "../pool/resource.js";

const WAITS_SHOWN = 10;

const STALLS = new Set<Wait["kind"]>(["breaker", "joining", "failing"]);

const endOf = (wait: Wait) => (wait.kind === "window" ? wait.opensAt : "until" in wait ? wait.until : undefined);

function standingOf({ state, record }: Decision): Pick<Condition, "type" | "reason"> {
  if (state === "settled") return { type: "Ready", reason: record.phase };
  if (state === "stuck") return { type: "Degraded", reason: "Stuck" };
  if (state === "halted") return { type: "Degraded", reason: record.halt ? "Paused" : "RolledBack" };
  return { type: "Progressing", reason: record.phase };
}

export function statusOf(doc: PoolDoc, sealed: PoolSecret, decision: Decision, now: number): PoolStatus {
  const { record, state, done, total, waits } = decision;
  const stop = describeStop(doc.name, record);
  const sentences = [...new Set(waits.slice(0, WAITS_SHOWN).map(describe))];
  const message = (state === "stuck" ? sentences[0] : (stop ?? sentences[0]))?.slice(0, 1000) ?? "";
  const observedGeneration = doc.generation;
  return {
    observedGeneration,
    conditions: conditionsOf({ ...standingOf(decision), message, observedGeneration }, doc.status?.conditions, now),
    phase: record.phase,
    paused:
      record.halt !== undefined || (record.rollout?.begun === true && waits.some(({ kind }) => kind === "window")),
    progress: doc.spec.deleting ? `${done} left` : `${done}/${total}`,
    version: sealed.templates[record.target]?.version ?? doc.spec.version,
    message,
    state,
    done,
    total,
    waits: sentences,
    until: state === "resting" ? waits.map(endOf).find(Boolean) : undefined,
    stalled:
      record.halt?.by === "gate" || (state === "stuck" && waits.some(({ kind }) => STALLS.has(kind))) || undefined,
    record,
  };
}

/** Kubernetes has Events of its own for a node that comes or goes. */
const UNANNOUNCED = new Set<PoolEvent["kind"]>(["admitted", "retired"]);

/** An Event that cannot be written must not stop the work. */
export function announce({ cluster }: Session, doc: PoolDoc, events: PoolEvent[], status: PoolStatus) {
  const about = { kind: "NodePool", name: doc.name, uid: doc.uid } as const;
  const emit = (reason: string, message: string, warning: boolean) =>
    void cluster.emit({ about, reason, message: message.slice(0, 1000), warning }).catch(() => undefined);
  for (const event of events) {
    const reason = event.kind === "phase" ? event.phase : event.kind.replace(/^./, (it) => it.toUpperCase());
    if (!UNANNOUNCED.has(event.kind)) emit(reason, describe(event), isWarning(event));
  }
  const stopped = status.state === "stuck" || status.state === "halted";
  if (stopped && status.message !== doc.status?.message)
    emit(status.state === "stuck" ? "Stuck" : "Halted", status.message, true);
}
