/** Hands a pool's machines back as they run. Each step may be repeated. */
import pLimit from "p-limit";
import { withoutMarks } from "../../engine/nodes/unmark.js";
import { UserError } from "../../spec/errors.js";
import type { Machines } from "../ports.js";
import type { Session } from "../session.js";
import { PATCHES_AT_ONCE } from "./adoption.js";

export const NO_ABANDON =
  'cannot be "ABANDON" with a driver that has no `abandon`: use the resource option retainOnDelete';

/** The nodes come first: a node that still had our marks once its machine had gone from our list would count as lost. */
export async function abandonMachines({ cluster, watch: { view } }: Session, pool: string, machines: Machines) {
  if (!machines.abandon) throw new UserError(`Pool ${pool}: deletionPolicy ${NO_ABANDON}`);
  const owned = (await machines.list()).flatMap(({ providerId }) => view.nodes.by("providerId", providerId));
  for (const pod of [...view.pods.by("releasedBy", pool)]) await cluster.returnPod(pod);
  await pLimit(PATCHES_AT_ONCE).map(new Set([...owned, ...view.nodes.by("pool", pool)]), (node) =>
    cluster.patchNode(node, withoutMarks(node)),
  );
  await machines.abandon();
}
