/** The hooks of a resource that lives in a cluster and owns machines. */
import { randomUUID } from "node:crypto";
import type { dynamic } from "@pulumi/pulumi";
import { driversOf } from "../../clouds/index.js";
import { hasStaticToken } from "../../kubernetes/index.js";
import { withCluster, withSession } from "../../runner.js";
import { identityOf, incarnationOf, isHeldBy, leftToAnother, type Ownership } from "../../runtime/store/ownership.js";
import type { Session } from "../../runtime/session.js";
import { SECOND } from "../../spec/duration.js";
import { messageOf, NO_IMPORT, UserError } from "../../spec/errors.js";
import { isSameData } from "../../spec/revision.js";
import { skewOf } from "../../spec/skew.js";
import {
  assertPinned,
  checkInput,
  failure,
  hasUnknowns,
  inputOf,
  isNamedIn,
  partialFailure,
  asUserError,
  type Props,
  WrongCluster,
} from "./inputs.js";
import type { Common, Preview, ResourceKind } from "./kind.js";
import { print, untilStopped } from "./process.js";
import { assertDeletable, deleteInCluster, deleteWithoutCluster, isNamedForTeardown, troubleWith } from "./teardown.js";
import { clearUnrecorded, isUnrecorded, markRecorded, markUnrecorded, thisRun } from "./unrecorded.js";

/** Pulumi compares resources one after another. They share one reading of the cluster if it is kept between them. */
const withKeptCluster: typeof withCluster = (source, work) => withCluster({ ...source, keepOpenFor: 3 * SECOND }, work);

export function hooksOf<Input extends Common>(
  kind: ResourceKind<Input>,
): Required<Omit<dynamic.ResourceProvider<Props<Input>, Props<Input>>, "configure">> {
  const given = (props: Props<Input>) => inputOf(props, kind.outputNames);
  const assertSameCluster = ({ name, clusterId }: Props<Input>, found: string) =>
    assertPinned(`${kind.title} ${name}`, clusterId, found);

  function ownershipOf(news: Props<Input>, olds?: Props<Input>): Ownership {
    const { id = randomUUID(), claim: formerClaim } = identityOf(olds ?? {});
    return {
      owner: news.owner,
      incarnation: incarnationOf(id, news.claim ?? formerClaim),
      formerly: olds?.owner,
      formerClaim,
      takesOver: isNamedIn("NODEPOOLS_TAKE_OVER", news.name),
    };
  }

  async function write(session: Session, news: Props<Input>, ownership: Ownership) {
    const { name } = news;
    const rolling = kind.rolling(session, given(news));
    await kind.write(session, given(news), ownership);
    thisRun.written.add(kind, { name, clusterId: session.clusterId });
    for (const pool of rolling) {
      print(
        `${name}: \`nodepools pause ${pool}\` freezes the rollout at once. Ctrl-C stops only this update, and not a controller`,
      );
    }
  }

  function converge(news: Props<Input>, olds?: Props<Input>) {
    const { name, kubeconfig, context } = news;
    const ownership = ownershipOf(news, olds);
    const { claim } = identityOf(ownership);
    const runner = { kubeconfig, context, drivers: driversOf(news.cloud), signal: untilStopped() };
    return withSession("pulumi", runner, async (session) => {
      const { clusterId, cluster } = session;
      if (olds) assertSameCluster(olds, clusterId);
      else await markUnrecorded(session, claim);
      await write(session, news, ownership);
      if (olds) await clearUnrecorded(cluster, claim, ownership.formerClaim);
      else if (kubeconfig && hasStaticToken({ kubeconfig, context })) {
        print(
          `${name}: The kubeconfig has a fixed token. If that can expire, use an exec plugin, or a long rollout or a later destroy will fail`,
        );
      }

      const identity = { ...news, clusterId, incarnation: ownership.incarnation };
      const outcome = await kind
        .work(session, given(news))
        .then(async () => ({ outputs: await kind.outputs(cluster, name), error: undefined }))
        .catch(async (error: unknown) => ({
          outputs: await kind.outputs(cluster, name).catch(() => undefined),
          error,
        }));
      if (!olds && claim) await markRecorded(session, name, claim);
      if (outcome.error) throw partialFailure(name, { ...identity, ...outcome.outputs }, outcome.error);
      return { ...identity, ...outcome.outputs };
    });
  }

  async function deleteIfOurs(session: Session, stored: Props<Input>, teardown: boolean) {
    const { cluster } = session;
    const { name, owner } = stored;
    const holder = (await kind.docs(cluster).get(name))?.spec ?? stored;
    const { claim } = identityOf(holder);
    // A replacement that was killed is in no state, so what it took over is still this resource's to delete.
    const isOurs =
      isHeldBy(holder, stored) || (claim === identityOf(stored).claim && (await isUnrecorded(cluster, claim)));
    if (!isOurs && !claim && holder.owner === owner) {
      throw new UserError(
        `${kind.title} ${name} was taken over by a replacement that may not have finished. Run \`pulumi up\` first`,
      );
    }
    if (!isOurs) return print(leftToAnother(name));
    const held = { owner: holder.owner, incarnation: holder.incarnation };
    await kind.restore(session, given(stored), held);
    await kind.remove(session, stored, held, teardown);
    await clearUnrecorded(cluster, claim);
    thisRun.seenTo.add(kind, stored);
  }

  async function remove(stored: Props<Input>) {
    if (thisRun.written.has(kind, stored)) return print(`${stored.name}: Its replacement keeps the machines`);
    assertDeletable(kind, stored);
    const trouble = await troubleWith(kind, stored);
    if (!trouble) return deleteInCluster(stored, (session, teardown) => deleteIfOurs(session, stored, teardown));
    await deleteWithoutCluster(kind, stored, trouble);
    thisRun.seenTo.add(kind, stored);
  }

  /** Prints the forecast. A forecast that cannot be made never fails a preview, and a certain stranding of pods does. */
  async function preview(olds: Props<Input>, news: Props<Input>) {
    const { name } = olds;
    if (hasUnknowns(given(news))) return print(`${name}: No forecast, as some inputs are not known yet`);
    const result = await withKeptCluster(news, async (cluster) => kind.preview(cluster, name, given(news))).catch(
      (error: unknown): Preview => ({ lines: [`No forecast: ${messageOf(error).split("\n")[0]}`] }),
    );
    // The pods may be meant for a pool or a class that the same update creates or changes.
    const mayGainRoom = thisRun.edited.values().some((other) => other !== news.owner);
    if (result.refusal && !mayGainRoom) {
      const otherwise = "If other resources of this update make the room, update those first, with `--target`";
      asUserError(name, "Nothing was changed")(new UserError(`${result.refusal} ${otherwise}`));
    }
    for (const line of result.lines) print(`${name}: ${line}`);
  }

  return {
    async check(olds, { isPreview = false, ...inputs }) {
      thisRun.isPreview = isPreview;
      const declared = inputs as Props<Input>;
      const failures = checkInput(kind.schema, inputOf(declared));
      const before = olds.name === declared.name ? olds : undefined;
      const news = { ...declared, ...(!failures.length && (await kind.withDefaults?.(declared, before))) };
      if (!isSameData(inputOf(olds), inputOf(news))) thisRun.edited.add(news.owner);
      const { kubeconfig, context, version } = news;
      if (!failures.length && version && version !== olds.version && !hasUnknowns([kubeconfig, context, version])) {
        // The cluster may not exist yet. The update checks again.
        const server = await withCluster(news, (cluster) => cluster.identify()).catch(() => undefined);
        const skew = server && skewOf(version, server.version);
        if (skew) failures.push(failure("version", skew));
      }
      if (!failures.length && !hasUnknowns(inputOf(news))) {
        // The driver may not be able to load yet. The update checks again.
        const problems = await kind.beyondDriver?.(inputOf(news)).catch(() => []);
        failures.push(...(problems ?? []).map(({ field, message }) => failure(field, message)));
        const faults = await kind.checkWayIn?.(inputOf(news), !before).catch(() => []);
        failures.push(...(faults ?? []).map((reason) => ({ property: "", reason })));
      }
      return { inputs: news, failures };
    },

    async diff(_, olds, news) {
      if (news.name !== olds.name) {
        await Promise.try(assertDeletable, kind, olds).catch(asUserError(olds.name, "Nothing was changed"));
        await preview(olds, news);
        return { changes: true, replaces: ["name"] };
      }
      const edited = !isSameData(given(olds), given(news)) || olds.owner !== news.owner;
      if (hasUnknowns([news.kubeconfig, news.context])) return { changes: true };
      const drift = await withKeptCluster(news, async (cluster) => {
        assertSameCluster(olds, (await cluster.identify()).id);
        return edited ? undefined : kind.drift(cluster, given(olds), olds);
      }).catch((error) =>
        error instanceof WrongCluster
          ? asUserError(news.name, "Nothing was changed")(error)
          : `It cannot be compared with the cluster: ${messageOf(error)}`,
      );
      if (drift) print(`${news.name}: ${drift}`);
      // The preview has shown the forecast. The update needs its own only to refuse a shrink before it is written.
      if ((edited || drift) && (thisRun.isPreview || kind.isResized?.(given(olds), given(news))))
        await preview(olds, news);
      return { changes: edited || drift !== undefined || (news.claim ?? olds.claim) !== olds.claim };
    },

    create: async (news) => ({ id: news.name, outs: await converge(news) }),

    update: async (_, olds, news) => ({ outs: await converge(news, olds) }),

    read: (id, props) =>
      withCluster(props ?? {}, async (cluster) => {
        if (!props?.name) throw new UserError(`${kind.title} ${id} ${NO_IMPORT}`);
        assertSameCluster(props, (await cluster.identify()).id);
        // One whose custom resource has gone may still have machines, so it stays in the state, and shows as a diff.
        const kept = Object.entries(props).filter(([field]) => !kind.outputNames.includes(field));
        return { id, props: { ...Object.fromEntries(kept), ...(await kind.outputs(cluster, id)) } as Props<Input> };
      })
        // `destroy --refresh` must get past a cluster that is gone.
        .catch((error) => (isNamedForTeardown(id) ? { id, props } : asUserError(id, "Not refreshed")(error))),

    delete: (id, props) => remove(props).catch(asUserError(id, "Not deleted")),
  };
}
