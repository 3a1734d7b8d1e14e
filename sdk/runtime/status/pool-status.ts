/** What a decision tells people: the status in the cluster, and Events. */
import type { Outcome } from "../../engine/model/actions.js";
import type { EvictionReply } from "../../engine/model/cluster.js";
import type { ClusterEvent } from "../ports.js";
import type { Decision } from "../../engine/reconcile.js";
import type { PoolEvent, Wait } from "../../engine/model/reasons.js";
import { rulesOf } from "../../engine/rollout/strategies/rules.js";
import type { PoolSecret } from "../../spec/stored.js";
import { type Condition, conditionsOf } from "../store/conditions.js";
import { describe, describeStop, isWarning } from "./messages.js";
import type { Session } from "../session.js";
import { needsPerson, type PoolDoc, type PoolStatus } from "../pool/resource.js";

const WAITS_SHOWN = 10;

const STALLS = new Set<Wait["kind"]>(["breaker", "joining", "failing"]);

const endOf = (wait: Wait) => (wait.kind === "window" ? wait.opensAt : "until" in wait ? wait.until : undefined);

function standingOf(decision: Decision): { type?: Condition["type"]; reason: string } {
  const { state, record } = decision;
  if (state === "settled") return { type: "Ready", reason: record.phase };
  if (state === "stuck") return { type: "Degraded", reason: "Stuck" };
  if (state === "halted")
    return { type: needsPerson(decision) ? "Degraded" : undefined, reason: record.halt ? "Paused" : "RolledBack" };
  return { type: "Progressing", reason: record.phase };
}

function workingSince(before: PoolStatus | undefined, decision: Decision, now: number): PoolStatus["workingSince"] {
  const { record, state, done, presentSince } = decision;
  if (state !== "working" || record.halt || !record.rollout?.begun || !rulesOf(record.rollout).hasEvenPace)
    return undefined;
  const earlier = before?.workingSince;
  return earlier && earlier.at >= Math.max(record.rollout.startedAt, presentSince) ? earlier : { at: now, done };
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
    workingSince: workingSince(doc.status, decision, now),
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
const emitAbout = (
  { cluster }: Session,
  about: ClusterEvent["about"],
  reason: string,
  message: string,
  warning = false,
) => void cluster.emit({ about, reason, message: message.slice(0, 1000), warning }).catch(() => undefined);

export function announce(session: Session, doc: PoolDoc, events: PoolEvent[], status: PoolStatus) {
  const about = { kind: "NodePool", name: doc.name, uid: doc.uid } as const;
  for (const event of events) {
    const reason = event.kind === "phase" ? event.phase : event.kind.replace(/^./, (it) => it.toUpperCase());
    if (!UNANNOUNCED.has(event.kind)) emitAbout(session, about, reason, describe(event), isWarning(event));
    const node = (event.kind === "retiring" || event.kind === "spared") && session.watch.view.nodes.get(event.machine);
    if (node) emitAbout(session, { kind: "Node", name: node.name, uid: node.uid }, reason, describe(event));
  }
  const stopped = status.state === "stuck" || status.state === "halted";
  if (stopped && status.message !== doc.status?.message)
    emitAbout(session, about, status.state === "stuck" ? "Stuck" : "Halted", status.message, needsPerson(status));
}

/** Tells a pod's owner why it has gone. */
export function announceEviction(session: Session, pool: string, outcome: Outcome) {
  const { action } = outcome;
  if (outcome.state !== "done" || action.kind !== "evict" || (outcome.result as EvictionReply).kind !== "evicted")
    return;
  const { name, namespace, uid, node } = action.pod;
  emitAbout(
    session,
    { kind: "Pod", name, namespace, uid },
    "Evicted",
    `Evicted from ${node}, which pool ${pool} is removing`,
  );
}
