/** The hooks of a resource that lives in a cluster and owns machines. */
import { randomUUID } from "node:crypto";
import type { dynamic } from "@pulumi/pulumi";
import type { z } from "zod";
import { driversOf } from "../clouds/index.js";
import { hasStaticToken, type Source } from "../kubernetes/index.js";
import { withCluster, withSession } from "../runner.js";
import { type Ownership } from "../runtime/pool-store.js";
import { skewOf } from "../spec/skew.js";
import type { Cluster } from "../runtime/ports.js";
import type { Session } from "../runtime/session.js";
import type { Cloud } from "../spec/cloud.js";
import { messageOf, UserError } from "../spec/errors.js";
import { canonical } from "../spec/revision.js";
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
import { isNamedForTeardown } from "./teardown.js";

interface Common extends Source {
  name: string;
  version?: string;
  cloud: Cloud;
}

/** What sets one kind of resource apart. */
export interface Kind<Input> {
  /** As a sentence starts with it. */
  title: string;
  schema: z.ZodType;
  outputNames: string[];
  outputs(cluster: Cluster, name: string): Promise<object>;
  /** Why the cluster needs a run although the inputs are as before. A failed update leaves no other trace. */
  drift(cluster: Cluster, input: Input, stored: Props<Input>): Promise<string | undefined>;
  /** Lines for a preview, on what an update would do. */
  foretell?(cluster: Cluster, input: Input): Promise<string[]>;
  write(session: Session, input: Input, ownership: Ownership): Promise<void>;
  work(session: Session, input: Input): Promise<void>;
  destroy(input: Input, stored: Props<Input>): Promise<void>;
}

export function hooksOf<Input extends Common>(
  kind: Kind<Input>,
): Required<Omit<dynamic.ResourceProvider<Props<Input>, Props<Input>>, "configure">> {
  const given = (props: Props<Input>) => inputOf(props, kind.outputNames);
  const assertSameCluster = ({ name, clusterId }: Props<Input>, found: string) =>
    assertPinned(`${kind.title} ${name}`, clusterId, found);

  function converge(news: Props<Input>, olds?: Props<Input>) {
    const { name, kubeconfig, context, owner } = news;
    const incarnation = olds?.incarnation ?? randomUUID();
    const runner = { kubeconfig, context, drivers: driversOf(news.cloud), signal: whileEngineLives() };
    return withSession("pulumi", runner, async (session) => {
      const { clusterId, cluster } = session;
      if (olds) assertSameCluster(olds, clusterId);
      await kind.write(session, given(news), { owner, incarnation, formerly: olds?.owner });
      if (!olds && kubeconfig && hasStaticToken({ kubeconfig, context })) {
        print(
          `${name}: The kubeconfig has a fixed token. If that can expire, use an exec plugin, or a long rollout or a later destroy will fail`,
        );
      }
      const identity = { ...news, clusterId, incarnation };
      try {
        await kind.work(session, given(news));
        return { ...identity, ...(await kind.outputs(cluster, name)) };
      } catch (error) {
        throw partialFailure(
          name,
          { ...identity, ...(await kind.outputs(cluster, name).catch(() => undefined)) },
          error,
        );
      }
    });
  }

  /** It is only ever printed, and never fails a preview. */
  async function foretell(news: Props<Input>) {
    if (hasUnknowns(given(news))) return ["No forecast, as some inputs are not known yet"];
    const lines = withCluster(news, async (cluster) => kind.foretell?.(cluster, given(news)));
    return (await lines.catch((error: unknown) => [`No forecast: ${messageOf(error).split("\n")[0]}`])) ?? [];
  }

  return {
    async check(olds, news) {
      const failures = checkInput(kind.schema, inputOf(news));
      const { kubeconfig, context, version } = news;
      if (!failures.length && version && version !== olds.version && !hasUnknowns([kubeconfig, context, version])) {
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
        assertSameCluster(olds, (await cluster.identify()).id);
        return edited ? undefined : kind.drift(cluster, given(olds), olds);
      }).catch((error) =>
        error instanceof WrongCluster
          ? plainly(news.name, "Nothing was changed")(error)
          : `It cannot be compared with the cluster: ${messageOf(error)}`,
      );
      if (drift) print(`${news.name}: ${drift}`);
      if ((edited || drift) && kind.foretell) for (const line of await foretell(news)) print(`${news.name}: ${line}`);
      return { changes: edited || drift !== undefined };
    },

    create: async (news) => ({ id: news.name, outs: await converge(news) }),

    update: async (_, olds, news) => ({ outs: await converge(news, olds) }),

    read: (id, props) =>
      withCluster(props ?? {}, async (cluster) => {
        if (!props?.name)
          throw new UserError(
            `${kind.title} ${id} cannot be imported. Declare it in the program, and run \`pulumi up\``,
          );
        assertSameCluster(props, (await cluster.identify()).id);
        // One whose custom resource has gone may still have machines, so it stays in the state, and shows as a diff.
        const kept = Object.entries(props).filter(([field]) => !kind.outputNames.includes(field));
        return { id, props: { ...Object.fromEntries(kept), ...(await kind.outputs(cluster, id)) } as Props<Input> };
      })
        // `destroy --refresh` must get past a cluster that is gone.
        .catch((error) => (isNamedForTeardown(id) ? { id, props } : plainly(id, "Not refreshed")(error))),

    delete: (id, props) => kind.destroy(given(props), props).catch(plainly(id, "Not deleted")),
  };
}

/** What all our custom resources can show of a run that was cut short. */
export function leftovers(
  doc: { spec: { incarnation?: string; deleting?: unknown } } | undefined,
  wanted: object,
  incarnation?: string,
) {
  if (!doc) return "Its custom resource has gone. An update writes it again, and takes the machines back";
  const same =
    doc.spec.incarnation === incarnation &&
    !doc.spec.deleting &&
    canonical({ ...doc.spec, ...wanted }) === canonical(doc.spec);
  return same ? undefined : "The cluster holds other settings, left by a run that did not finish";
}
