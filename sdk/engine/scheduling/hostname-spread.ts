/**
 * A cordoned node still counts as a domain of a hard spread over hostnames, with no pod, and so keeps its own pods off
 * every node that has one. A node that is consolidated away therefore gives up its hostname label with its cordon.
 */
import { Label } from "../../spec/names.js";
import type { ClusterView } from "../model/cluster-view.js";
import type { Node } from "../model/cluster.js";
import { admits } from "./node-filters.js";

export function withoutHostname(node: Node): Node {
  const { [Label.hostname]: _, ...labels } = node.labels;
  return { ...node, labels };
}

/** Only where some pod has such a spread, and where no DaemonSet would come or go for it. */
export function shouldHideHostname(view: ClusterView, node: Node): boolean {
  if (!view.pods.by("spreadsOverHosts", "yes").length) return false;
  const hidden = withoutHostname(node);
  return view.daemonSets.all().every(({ placement }) => admits(node, placement) === admits(hidden, placement));
}
