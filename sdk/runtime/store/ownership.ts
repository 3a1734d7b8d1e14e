/** Which Pulumi resource a pool or a class belongs to. */
import { UserError } from "../../spec/errors.js";
import type { StoredSpec } from "../../spec/stored.js";
import type { Doc } from "../ports.js";

/** Whose a pool or a class is, as its custom resource says. */
export type Holder = Pick<StoredSpec, "owner" | "incarnation">;

export interface Ownership extends Holder {
  /** The owner that Pulumi's state has, which differs after a rename. Absent when the resource is being created. */
  formerly?: string;
  /** The claim that Pulumi's state has. */
  formerClaim?: string;
  /** The user has asked to take it from whoever has it. */
  takesOver?: boolean;
}

/** The owner of what has left a Pulumi state without being deleted. Any resource may take it. */
export const ABANDONED = "no resource";

/**
 * `claim` is the same for a resource and its replacement, and `id` is not. They share one field, because runners of
 * release 0.1 refuse a spec with a field that they do not know. That release wrote only the id.
 */
export const incarnationOf = (id: string, claim?: string) => (claim ? `${id}/${claim}` : id);

export function identityOf({ incarnation }: Pick<Holder, "incarnation">): { id?: string; claim?: string } {
  const [id, claim] = incarnation?.split("/") ?? [];
  return { id, claim };
}

/** An update that was killed may have written another URN or claim than the state has, but never another id. */
export function isHeldBy(spec: Holder, holder: Holder) {
  const { id } = identityOf(holder);
  return identityOf(spec).id === id && (id !== undefined || spec.owner === holder.owner);
}

export function assertOwner(title: string, doc: Doc<Holder, { phase: string }> | undefined, ownership: Ownership) {
  if (!doc || doc.spec.owner === ABANDONED || ownership.takesOver || isHeldBy(doc.spec, ownership)) return;
  const { claim } = identityOf(doc.spec);
  if (claim && [identityOf(ownership).claim, ownership.formerClaim].includes(claim)) return;

  const belongs = `${title} ${doc.name} belongs to ${doc.spec.owner}`;
  const takeOver = `set NODEPOOLS_TAKE_OVER=${doc.name} to take it, with its machines`;
  if (doc.spec.owner !== ownership.owner && doc.spec.owner !== ownership.formerly) {
    throw new UserError(
      `${belongs}. Choose another \`name\`, use \`aliases\` if you have renamed that resource, or ${takeOver}`,
    );
  }
  // With no claim to tell by, the URN is enough for a resource that is in the state, or whose creation was cut short.
  const isHalfMade = !doc.status || doc.status.phase === "Creating";
  if (!claim && (ownership.formerly !== undefined || isHalfMade)) return;
  throw new UserError(
    `${belongs} of another Pulumi state, such as one in another backend. Choose another \`name\`, or ${takeOver}. ` +
      "If it is in this state and you asked to replace it, run `pulumi up` without `--replace` first",
  );
}

export const leftToAnother = (name: string) => `${name}: Left as it is, since another resource has taken it over`;
