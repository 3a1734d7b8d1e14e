/** What `pulumi up` does to a pool, without Pulumi. */
import { drive, failureOf } from "../../sdk/runtime/drive.js";
import { applyPool } from "../../sdk/runtime/operations.js";
import { Unreachable } from "../../sdk/runtime/ports.js";
import type { Session } from "../../sdk/runtime/session.js";
import { asPool } from "../../sdk/runtime/stored-pool.js";
import { UserError } from "../../sdk/spec/errors.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import type { Judge } from "../invariants/judge.js";

export const OWNERSHIP = { owner: "test" };

/** Refusing is a runner's right, and so is giving up on an API server that is away. Anything else is a crash. */
export const isRefusal = (error: unknown) => error instanceof UserError || error instanceof Unreachable;

export const needsResuming = (error: unknown) => error instanceof UserError && /operator's command/.test(error.message);

export async function update(
  session: Session,
  program: PoolInput,
  print: (line: string) => void,
  tell: (remark: (judge: Judge) => void) => void,
) {
  const { name, detach } = program;
  await applyPool(session, program, OWNERSHIP);
  const revision = session.watch.blindness() ? undefined : asPool(session.watch.pools.get(name))?.spec.revision;
  if (revision) tell((judge) => judge.applied({ program, revision }));
  const status = await drive(session, name, { print, detach, linger: !detach });
  const failure = status && failureOf(name, status);
  if (failure) throw new UserError(failure);
}
