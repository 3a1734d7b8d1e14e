/** Runs the user's own steps for a node, one after another. The only writer of their progress. */
import { SECOND } from "../../spec/duration.js";
import type { HookPoint } from "../../spec/hooks.js";
import { PRE_DRAIN } from "../../spec/names.js";
import { digest } from "../../spec/revision.js";
import type { ReconcileContext } from "../context.js";
import type { Node } from "../model/cluster.js";
import { type Cause, failedHooksIn, type Launch, type Termination } from "../model/pool-record.js";

const ASK_EVERY = 2 * SECOND;

export const preDrainAnnotationsOf = (node: Node) =>
  Object.keys(node.annotations).filter((key) => key.startsWith(PRE_DRAIN));

/** Whether something must pass before any pod leaves the node. */
export const isGuarded = ({ observed }: ReconcileContext, node: Node) =>
  Boolean(observed.sealed.hooks?.beforeDrain?.length) || preDrainAnnotationsOf(node).length > 0;

/** True once all of them have passed. `work` is the launch or the termination that they are for. */
export function awaitHooks(
  context: ReconcileContext,
  point: HookPoint,
  node: Node,
  work: Launch | Termination,
  cause: Cause | "launch",
): boolean {
  const all = context.observed.sealed.hooks?.[point] ?? [];
  if (!all.length) return true;
  const progress = ((work.hooks ??= {})[point] ??= { passed: 0 });
  const index = progress.passed;
  const hook = all[index];
  if (!hook) return true;
  const about = { point, index, node: node.name };
  if (!progress.failure) {
    const id = digest([node.uid, point, index, (progress.triedAt ??= context.now)], 10);
    const answer = context.latest(id, { kind: "callHook", ...about, id, zone: work.zone, cause }, ASK_EVERY);
    if (answer?.state === "passed") {
      Object.assign(progress, { passed: index + 1, triedAt: undefined });
      context.emit({ kind: "hookPassed", ...about });
      return awaitHooks(context, point, node, work, cause);
    }
    const deadline = context.startTimer(`hook ${id}`) + hook.timeout;
    if (answer?.state !== "failed" && !context.awaitTime(deadline)) {
      context.wait({ kind: "hook", ...about, detail: answer?.detail, deadline });
      return false;
    }
    progress.failure =
      answer?.state === "failed" ? answer.detail : `its timeout has passed${answer ? `, and ${answer.detail}` : ""}`;
    context.emit({ kind: "hookFailed", ...about, detail: progress.failure });
  }
  context.wait({ kind: "hookFailed", ...about, detail: progress.failure }, "stuck");
  return false;
}

export function retryHooks({ record }: ReconcileContext) {
  for (const progress of failedHooksIn(record)) Object.assign(progress, { triedAt: undefined, failure: undefined });
}
