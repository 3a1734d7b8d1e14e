import { GROUP, Label, TaintKey } from "../../spec/names.js";
import type { Node, NodePatch } from "../model/cluster.js";
import { hasOutdatedTaint, managedMetadataOf } from "./metadata.js";

const removing = (keys: string[]) => Object.fromEntries(keys.map((key) => [key, null]));

const isOurs = (key: string) => key.startsWith(`${GROUP}/`);

/** Takes off all that the package has put on a node for itself. The pool's own labels and taints stay, as pods rely on them. */
export function withoutMarks(node: Node): NodePatch {
  const { labels, annotations, cordon, hostname } = managedMetadataOf(node);
  const borrowed = labels.filter((key) => key === Label.excludeFromLoadBalancers);
  return {
    labels: {
      ...removing([...Object.keys(node.labels).filter(isOurs), Label.recyclingPool, ...borrowed]),
      ...(hostname && { [Label.hostname]: hostname }),
    },
    annotations: removing([...Object.keys(node.annotations).filter(isOurs), ...annotations]),
    ...(hasOutdatedTaint(node) && { taints: node.taints.filter(({ key }) => key !== TaintKey.outdated) }),
    ...(cordon && { unschedulable: false }),
  };
}
