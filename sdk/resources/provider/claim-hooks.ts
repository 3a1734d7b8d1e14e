/** The hooks of a claim. It changes nothing until it is deleted, and then does what its resource's `delete` did not. */
import { randomUUID } from "node:crypto";
import type { dynamic } from "@pulumi/pulumi";
import { z } from "zod";
import { withCluster } from "../../runner.js";
import { ABANDONED, identityOf, incarnationOf } from "../../runtime/store/ownership.js";
import type { Cluster } from "../../runtime/ports.js";
import type { Session } from "../../runtime/session.js";
import { retryOnConflict } from "../../runtime/pool/resource.js";
import { homeOf } from "../../spec/cloud.js";
import { messageOf } from "../../spec/errors.js";
import { connection } from "../../spec/pool.js";
import { isSameData } from "../../spec/revision.js";
import { hasUnknowns, asUserError, WrongCluster } from "./inputs.js";
import type { Deletable, DeletionTarget } from "./kind.js";
import { print, untilStopped } from "./process.js";
import { assertDeletable, deleteInCluster, deleteWithoutCluster, machinesIn, troubleWith } from "./teardown.js";
import { clearUnrecorded, isUnrecorded, thisRun } from "./unrecorded.js";

export interface Claim extends DeletionTarget {
  /** The resource has `retainOnDelete`. */
  retained?: boolean;
  /** The resource has `deletedWith`. */
  deletedWith?: boolean;
  /** The cluster had the pool or class before the claim was made, so some other resource has bought its machines. */
  preexisting?: boolean;
}

/** The resource's own check reports what is wrong with these, and then buys nothing. */
const usable = z.object({ name: z.string().regex(/^[-a-z0-9]+$/), ...connection });
const isUsable = (claim: Claim) => usable.safeParse(claim).success;

const inputsOf = ({ clusterId: _clusterId, preexisting: _preexisting, ...inputs }: Claim) => inputs;

export function claimHooksOf(kind: Deletable): Required<Omit<dynamic.ResourceProvider<Claim, Claim>, "configure">> {
  /** One claim answers for one name, in one cluster and one cloud project. */
  async function hasMoved(olds: Claim, news: Claim) {
    if (!olds.clusterId || news.name !== olds.name) return true;
    if (!isSameData(homeOf(olds.cloud), homeOf(news.cloud))) return true;
    const found = await withCluster(news, (cluster) => cluster.identify()).catch(() => undefined);
    return found !== undefined && found.id !== olds.clusterId;
  }

  /** Leaves the machines running, for any resource to take. */
  async function abandon(cluster: Cluster, id: string, name: string) {
    await retryOnConflict(async () => {
      const doc = await kind.docs(cluster).get(name);
      const { id: resource = "", claim } = identityOf(doc?.spec ?? {});
      if (!doc || claim !== id) return;
      await kind
        .docs(cluster)
        .replaceSpec(doc, { ...doc.spec, owner: ABANDONED, incarnation: incarnationOf(resource) });
      print(`${name}: It has left the state, and its machines keep running`);
    });
    await clearUnrecorded(cluster, id);
  }

  async function settle(session: Session, id: string, claim: Claim, teardown: boolean) {
    const { cluster } = session;
    const holder = (await kind.docs(cluster).get(claim.name))?.spec;
    const isLeftToUs = claim.deletedWith || (await isUnrecorded(cluster, id));
    // Otherwise Pulumi had the resource and did not delete it, as after `pulumi state delete`, which the user asked for.
    if (!isLeftToUs) return abandon(cluster, id, claim.name);
    if (holder) assertDeletable(kind, claim);
    if (!holder || identityOf(holder).claim === id)
      await kind.remove(session, claim, holder ?? { owner: "" }, teardown);
    await clearUnrecorded(cluster, id);
  }

  async function remove(id: string, stored: Claim) {
    if (!stored.clusterId || thisRun.seenTo.has(kind, stored)) return;
    // `deletedWith` says that the cluster goes too, which leaves the pods nowhere to go.
    const claim = { ...stored, teardown: stored.teardown || stored.deletedWith };
    if (claim.retained) {
      return withCluster(claim, (cluster) => abandon(cluster, id, claim.name)).catch((error: unknown) =>
        print(
          `${claim.name}: Its machines keep running, but the cluster still names this stack as the owner: ${messageOf(error)}`,
        ),
      );
    }
    const trouble = await troubleWith(kind, claim);
    if (!trouble) return deleteInCluster(claim, (session, teardown) => settle(session, id, claim, teardown));
    if (claim.preexisting && !claim.deletedWith) return;
    // An update with a stray kubeconfig leaves a claim on a cluster in which its resource never bought anything.
    if (trouble instanceof WrongCluster && !(await machinesIn(claim, (await kind.poolsInCloud(claim)).pools)).length)
      return;
    assertDeletable(kind, claim);
    await deleteWithoutCluster(kind, claim, trouble);
  }

  return {
    async check(_, news) {
      // This is the first hook of an update, so an interrupt is noticed from here on.
      untilStopped();
      return { inputs: news };
    },

    async diff(_, olds, news) {
      if (hasUnknowns(news)) return { changes: true };
      if (!isUsable(news)) return { changes: false };
      if (await hasMoved(olds, news)) return { changes: true, replaces: ["name"] };
      return { changes: !isSameData(inputsOf(olds), news) };
    },

    async create(news) {
      const id = randomUUID();
      if (!isUsable(news)) return { id, outs: news };
      const outs = await withCluster(news, async (cluster) => ({
        ...news,
        clusterId: (await cluster.identify()).id,
        preexisting: (await kind.docs(cluster).get(news.name)) !== undefined,
      }));
      thisRun.seenTo.add(kind, outs);
      return { id, outs };
    },

    update: async (_, { clusterId, preexisting }, news) => ({ outs: { ...news, clusterId, preexisting } }),

    read: async (id, props) => ({ id, props }),

    delete: (id, props) => remove(id, props).catch(asUserError(props.name, "Not deleted")),
  };
}
