/** The hooks of `NodePool`. */
import { randomUUID } from "node:crypto";
import type { dynamic } from "@pulumi/pulumi";
import { wantsRecycling } from "../engine/recycle.js";
import type { Node } from "../engine/world.js";
import { hasStaticToken } from "../kubernetes/index.js";
import { withCluster, withSession } from "../runner.js";
import { timeOf } from "../runtime/describe.js";
import { drive, failureOf } from "../runtime/drive.js";
import { applyPool, skewOf } from "../runtime/operations.js";
import type { Cluster } from "../runtime/ports.js";
import { asPool, isCurrent, type PoolDoc } from "../runtime/stored-pool.js";
import { messageOf, UserError } from "../spec/errors.js";
import { Annotation, Label } from "../spec/names.js";
import { type PoolInput, poolSchema } from "../spec/pool.js";
import { canonical } from "../spec/revision.js";
import { split } from "../spec/stored.js";
import {
  assertPinned,
  checkInput,
  failure,
  hasUnknowns,
  inputOf,
  partialFailure,
  plainly,
  print,
  type Props,
  whileEngineLives,
  WrongCluster,
} from "./hook-support.js";
import { destroyPool, isNamedForTeardown } from "./pool-deletion.js";

type PoolProps = Props<PoolInput>;

const OUTPUTS = ["phase", "revision", "nodes", "updatedNodes", "waitingUntil"];
const given = (props: PoolProps) => inputOf(props, OUTPUTS);

const servingIn = (pool: string, nodes: Node[]) =>
  nodes.filter((node) => node.labels[Label.pool] === pool && node.annotations[Annotation.admitted]);

function outputsOf(doc: PoolDoc | undefined, all: Node[]) {
  const { phase = "Creating", until, record } = doc?.status ?? {};
  const nodes = servingIn(doc?.name ?? "", all);
  const revision = record?.target ?? doc?.spec.revision ?? "";
  const updatedNodes = nodes.filter((node) => node.labels[Label.revision] === revision).length;
  return {
    phase,
    revision,
    nodes: nodes.map(({ name }) => name).sort(),
    updatedNodes,
    ...(until && { waitingUntil: timeOf(until) }),
  };
}

/** Why the cluster needs a run although the inputs are as before. A failed update leaves no other trace. */
async function driftOf(cluster: Cluster, olds: PoolProps): Promise<string | undefined> {
  const [stored, all] = await Promise.all([cluster.pools.get(olds.name), cluster.nodes()]);
  const doc = asPool(stored);
  if (!doc) return "Its custom resource has gone. An update writes it again, and takes the machines back";
  if (!doc.status || !isCurrent(doc)) return "No runner has taken up its latest settings";
  const { spec } = split(given(olds), poolSchema.parse(given(olds)));
  if (
    doc.spec.incarnation !== olds.incarnation ||
    doc.spec.deleting ||
    canonical({ ...doc.spec, ...spec }) !== canonical(doc.spec)
  ) {
    return "The cluster holds other settings, left by a run that did not finish";
  }
  const { state, phase, progress, total, record } = doc.status;
  if (state !== "settled") return `It is ${phase} at ${progress}, and has work left`;
  const nodes = servingIn(olds.name, all);
  if (nodes.some(wantsRecycling)) return "A node is waiting to be recycled";
  const ready = nodes.filter((node) => node.ready === "True").length;
  if (ready < total) return `${ready} of its ${total} nodes are Ready`;
  return (olds as { phase?: string }).phase === record.phase
    ? undefined
    : "Its rollout has been finished since the last update";
}

async function converge(news: PoolProps, olds?: PoolProps) {
  const { name, kubeconfig, context, owner } = news;
  const incarnation = olds?.incarnation ?? randomUUID();
  return withSession("pulumi", { kubeconfig, context, signal: whileEngineLives() }, async (session) => {
    const { clusterId, watch } = session;
    assertPinned(`Pool ${name}`, olds?.clusterId, clusterId);
    await applyPool(session, given(news), { owner, incarnation, formerly: olds?.owner });
    if (!olds && kubeconfig && hasStaticToken({ kubeconfig, context })) {
      print(
        `${name}: The kubeconfig has a fixed token. If that can expire, use an exec plugin, or a long rollout or a later destroy will fail`,
      );
    }
    const outs = () => ({
      ...news,
      clusterId,
      incarnation,
      ...outputsOf(asPool(watch.pools.get(name)), watch.view.nodes.all()),
    });
    try {
      const status = await drive(session, name, { print, detach: news.detach, linger: !news.detach });
      const why = status
        ? failureOf(name, status)
        : `Pool ${name} was deleted from the cluster meanwhile. Run \`pulumi up\` to take its machines back`;
      if (why) throw new UserError(why);
      return outs();
    } catch (error) {
      throw partialFailure(name, outs(), error);
    }
  });
}

export const poolHooks: Required<Omit<dynamic.ResourceProvider<PoolProps, PoolProps>, "configure">> = {
  async check(olds, news) {
    const failures = checkInput(poolSchema, inputOf(news));
    const { kubeconfig, context, version } = news;
    if (!failures.length && version !== olds.version && !hasUnknowns([kubeconfig, context, version])) {
      // The cluster may not exist yet. The update checks again.
      const server = await withCluster(news, (cluster) => cluster.identify()).catch(() => undefined);
      const skew = server && skewOf(version, server.version);
      if (skew) failures.push(failure("version", skew));
    }
    return { inputs: news, failures };
  },

  async diff(_, olds, news) {
    if (news.name !== olds.name) return { changes: true, replaces: ["name"] };
    const edited = canonical(given(olds)) !== canonical(given(news)) || olds.owner !== news.owner;
    if (hasUnknowns([news.kubeconfig, news.context])) return { changes: true };
    const drift = await withCluster(news, async (cluster) => {
      assertPinned(`Pool ${olds.name}`, olds.clusterId, (await cluster.identify()).id);
      return edited ? undefined : driftOf(cluster, olds);
    }).catch((error) =>
      error instanceof WrongCluster
        ? plainly(news.name, "Nothing was changed")(error)
        : `It cannot be compared with the cluster: ${messageOf(error)}`,
    );
    if (drift) print(`${news.name}: ${drift}`);
    return { changes: edited || drift !== undefined };
  },

  create: async (news) => ({ id: news.name, outs: await converge(news) }),

  update: async (_, olds, news) => ({ outs: await converge(news, olds) }),

  read: (id, props) =>
    withCluster(props ?? {}, async (cluster) => {
      if (!props?.name)
        throw new UserError("A pool cannot be imported. Declare it in the program, and run `pulumi up`");
      assertPinned(`Pool ${id}`, props.clusterId, (await cluster.identify()).id);
      // A pool whose record has gone may still have machines, so it stays in the state, and shows as a diff.
      const outputs = outputsOf(asPool(await cluster.pools.get(id)), await cluster.nodes());
      const { waitingUntil: _past, ...rest } = props as PoolProps & { waitingUntil?: string };
      return { id, props: { ...rest, ...outputs } };
    })
      // `destroy --refresh` must get past a cluster that is gone.
      .catch((error) => (isNamedForTeardown(id) ? { id, props } : plainly(id, "Not refreshed")(error))),

  delete: (id, props) => destroyPool(given(props), props).catch(plainly(id, "Not deleted")),
};
