/** What `pulumi up` does to a pool, without Pulumi. */
import { runUntilSettled, failureOf } from "../../sdk/runtime/run/until-settled.js";
import { applyPool } from "../../sdk/runtime/pool/operations.js";
import { Unreachable } from "../../sdk/runtime/ports.js";
import type { Session } from "../../sdk/runtime/session.js";
import { asPool } from "../../sdk/runtime/pool/resource.js";
import { UserError } from "../../sdk/spec/errors.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import type { Judge } from "../invariants/judge.js";

export const OWNERSHIP = { owner: "test" };

/** Refusing is a runner's right, and so is giving up on an API server that is away. Anything else is a crash. */
export const isRefusal = (error: unknown) => error instanceof UserError || error instanceof Unreachable;

/**
 * In calm, the same program once more. Gives the error that it ends with, if any. Only an operator's command, or a
 * rollback that earlier faults have begun, calls for another try.
 */
export async function retryInCalm(
  up: () => Promise<Error | undefined>,
  resume: () => Promise<unknown>,
  isRollingBack: boolean,
) {
  let failure = await up();
  if (isRollingBack && /A health gate failed/.test(failure?.message ?? "")) failure = await up();
  // A rollback that has been paused needs one command for each.
  for (let commands = 0; commands < 2 && /operator's command/.test(failure?.message ?? ""); commands++) {
    await resume();
    failure = await up();
  }
  return failure;
}

export async function update(
  session: Session,
  program: PoolInput,
  print: (line: string) => void,
  tell: (remark: (judge: Judge) => void) => void,
) {
  const { name, detach } = program;
  await applyPool(session, program, OWNERSHIP);
  const revision = session.watch.syncError() ? undefined : asPool(session.watch.pools.get(name))?.spec.revision;
  if (revision) tell((judge) => judge.applied({ program, revision }));
  const status = await runUntilSettled(session, name, { print, detach, linger: !detach });
  const failure = status && failureOf(name, status);
  if (failure) throw new UserError(failure);
}
