import type { V1Node, V1Taint } from "@kubernetes/client-node";
import type { Node, NodePatch } from "../../engine/model/cluster.js";
import type { Taint } from "../../spec/node-config.js";
import { shared } from "./shared.js";
import { identityOf, timeOf, toResources, versionOf } from "./values.js";

/** Taints can only be written as a whole list. Those of others go back as they came, with their `timeAdded`. */
const originals = new WeakMap<Taint, V1Taint>();

function toTaint(raw: V1Taint): Taint {
  const taint = { key: raw.key, value: raw.value ?? "", effect: raw.effect as Taint["effect"] };
  originals.set(taint, raw);
  return taint;
}

export function toNode(raw: V1Node): Node {
  const { metadata = {}, spec = {}, status = {} } = raw;
  const { uid, name, resourceVersion } = identityOf(raw);
  return {
    uid,
    name,
    resourceVersion,
    providerId: spec.providerID,
    createdAt: timeOf(metadata.creationTimestamp),
    labels: metadata.labels ?? {},
    annotations: metadata.annotations ?? {},
    taints: spec.taints?.map(toTaint) ?? [],
    unschedulable: spec.unschedulable ?? false,
    // A node that has yet to report is starting, which is not the same as unreachable.
    ready: (status.conditions?.find(({ type }) => type === "Ready")?.status ?? "False") as Node["ready"],
    version: versionOf(status.nodeInfo?.kubeletVersion),
    allocatable: shared(toResources(status.allocatable)),
  };
}

export function fromNodePatch(
  { uid, resourceVersion }: Node,
  { labels, annotations, taints, unschedulable }: NodePatch,
) {
  return {
    metadata: { uid, resourceVersion: taints && resourceVersion, labels, annotations },
    spec: { unschedulable, taints: taints?.map((taint) => originals.get(taint) ?? taint) },
  };
}
