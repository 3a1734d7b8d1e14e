import type { V1Node } from "@kubernetes/client-node";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import type { KubeObject } from "../../sdk/kubernetes/client.js";
import type { PoolStatus } from "../../sdk/runtime/pool/resource.js";
import type { TestSandbox } from "./sandbox.js";
import { watchUntil } from "./waiting.js";

/** Resolves once these nodes have gone, and every pool has settled. */
export async function untilReplaced({ client }: TestSandbox, names: string[]) {
  await watchUntil(client, pathOf("nodes"), {}, (nodes: V1Node[]) =>
    nodes.every(({ metadata }) => !names.includes(metadata?.name ?? "")),
  );
  await watchUntil(client, pathOf("nodepools"), {}, (pools: (KubeObject & { status?: PoolStatus })[]) =>
    pools.every(({ status }) => status?.state === "settled"),
  );
}
