/** Writes the custom resource and the Secret of a pool or a class, for whoever owns it. */
import { UserError } from "../../spec/errors.js";
import { skewOf } from "../../spec/skew.js";
import { assertOwner, type Holder, type Ownership } from "./ownership.js";
import type { Doc, Docs } from "../ports.js";
import type { Session } from "../session.js";
import { retryOnConflict } from "../pool/resource.js";

type OwnedDoc = Doc<Holder & { attempt?: number }, { phase: string }>;

interface Write<Found> {
  title: string;
  docs: Docs;
  name: string;
  ownership: Ownership;
  parse(doc: Doc | undefined): Found | undefined;
  specFor(found: Found | undefined): object;
  writeSecret(found: Found | undefined): Promise<void>;
}

/** A version that the resource has already stays, even if the control plane has moved on since. */
export function assertSkew(session: Session, what: string, version: string | undefined, stored: string | undefined) {
  const skew = version && version !== stored && skewOf(version, session.clusterVersion);
  if (skew) throw new UserError(`${what}: version ${skew}`);
}

export function writeOwned<Found extends OwnedDoc>(write: Write<Found>) {
  const { title, docs, name, ownership, parse, specFor, writeSecret } = write;
  const { owner, incarnation } = ownership;
  return retryOnConflict(async () => {
    const found = parse(await docs.get(name));
    assertOwner(title, found, ownership);
    const spec = { ...specFor(found), owner, incarnation, attempt: (found?.spec.attempt ?? 0) + 1 };
    // Creating the resource settles who owns the name. After that, no spec may refer to what its Secret lacks.
    if (!found) await docs.create(name, spec);
    await writeSecret(found);
    if (found) await docs.replaceSpec(found, spec);
  });
}
