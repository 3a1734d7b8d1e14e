/** What an operator has said about one node. It is kept on the node, so that it needs no runner and goes with the node. */
import { z } from "zod";
import { Annotation } from "../../spec/names.js";
import { authorship } from "../../spec/stored.js";
import type { Node } from "./cluster.js";
import { memoized } from "./memo.js";

export const NODE_VERBS = ["hold", "unhold", "force"] as const;

const nodeCommand = z.object({ verb: z.enum(NODE_VERBS), at: z.number().min(0).max(8e15), ...authorship });
export type NodeCommand = z.output<typeof nodeCommand>;

const parsed = memoized((node: Node) => {
  try {
    return nodeCommand.parse(JSON.parse(node.annotations[Annotation.command] ?? ""));
  } catch {
    return undefined;
  }
});

export const commandOn = (node: Node | undefined) => (node?.annotations[Annotation.command] ? parsed(node) : undefined);

export const isForced = (node: Node | undefined) => commandOn(node)?.verb === "force";

export interface Hold {
  kind: "held";
  node: string;
  by?: string;
  reason?: string;
}

export function holdOn(node: Node | undefined): Hold | undefined {
  const { verb, by, reason } = commandOn(node) ?? {};
  if (node && verb === "hold") return { kind: "held", node: node.name, by, reason };
  if (node?.annotations[Annotation.doNotDisrupt] !== "true") return undefined;
  return { kind: "held", node: node.name, by: `the annotation ${Annotation.doNotDisrupt}` };
}
