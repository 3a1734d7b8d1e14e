/** What the hooks of a resource and of its claim tell each other, since neither can read Pulumi's state. */
import type { Cluster } from "../../runtime/ports.js";
import type { Session } from "../../runtime/session.js";
import { retryOnConflict } from "../../runtime/pool/resource.js";
import { UserError } from "../../spec/errors.js";
import type { Deletable, DeletionTarget } from "./kind.js";

/**
 * This lease exists from before a `create` writes anything until Pulumi records the resource. It is no field of the
 * spec, because a write to that would give the runners new work just as the `create` ends.
 */
const leaseOf = (claim: string) => `unrecorded-${claim}`;

export async function isUnrecorded(cluster: Cluster, claim: string | undefined) {
  return claim !== undefined && (await cluster.leases.get(leaseOf(claim))) !== undefined;
}

export async function markUnrecorded({ cluster, id, clock }: Session, claim: string | undefined) {
  if (claim === undefined) return;
  await cluster.install();
  await retryOnConflict(async () => {
    if (await isUnrecorded(cluster, claim)) return;
    await cluster.leases.create(leaseOf(claim), { holder: id, renewedAt: clock.now(), duration: 0 });
  });
}

export async function clearUnrecorded(cluster: Cluster, ...claims: (string | undefined)[]) {
  for (const claim of new Set(claims)) {
    const lease = claim && (await cluster.leases.get(leaseOf(claim)));
    if (lease) await cluster.leases.remove(lease);
  }
}

/**
 * The last step of a `create`, whose outcome Pulumi then records. If this throws, Pulumi records nothing and the claim
 * still answers for the machines. So it throws after a Ctrl-C, as a second one would keep Pulumi from recording.
 */
export async function markRecorded({ cluster, signal }: Session, name: string, claim: string) {
  if (signal.aborted) {
    throw new UserError(
      `Stopped creating ${name}. \`pulumi up\` continues, and \`pulumi destroy\` deletes what it has`,
    );
  }
  await clearUnrecorded(cluster, claim);
}

function setOfResources() {
  type Resource = Pick<DeletionTarget, "name" | "clusterId">;
  const keys = new Set<string>();
  const keyOf = ({ title }: Deletable, { clusterId, name }: Resource) => `${title} ${name} in ${clusterId}`;
  return {
    add: (kind: Deletable, resource: Resource) => void keys.add(keyOf(kind, resource)),
    has: (kind: Deletable, resource: Resource) => keys.has(keyOf(kind, resource)),
  };
}

/** One process serves one `pulumi` command. A deletion that these settle needs no credentials, which may be outdated. */
export const thisRun = {
  /** `pulumi up` starts a process for its preview, and then another for the update. */
  isPreview: false,
  /** The URNs of the resources that are new, or whose inputs have changed. */
  edited: new Set<string>(),
  /** What the program declares, and has just written. An older resource for the same thing must leave it. */
  written: setOfResources(),
  /** What has just been deleted, or has got a new claim. An older claim has nothing left to do. */
  seenTo: setOfResources(),
};
