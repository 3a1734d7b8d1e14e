import type { V1PersistentVolume, V1StorageClass, V1VolumeAttachment } from "@kubernetes/client-node";
import type { Attachment, Labels, Requirement, Selector, Volume } from "../../engine/model/cluster.js";
import { Label } from "../../spec/names.js";
import { identityOf, toNodeAffinity } from "./values.js";

const GOOGLE_DISKS = ["pd.csi.storage.gke.io", "kubernetes.io/gce-pd"];

/** The hostname label, and the per-node topology keys of local CSI drivers, such as `topology.topolvm.io/node`. */
const NAMES_A_NODE = /^metadata\.name$|[/.](hostname|node|nodename|nodeid)$/;

const pinsToNode = (term: Selector) =>
  term.some(({ key, operator, values }) => NAMES_A_NODE.test(key) && operator === "In" && values.length === 1);

/** Older volumes give their place in labels, with `__` between the zones of a regional disk. */
const placeOf = (labels: Labels): Requirement[] =>
  [Label.zone, Label.region].flatMap((key) => {
    const place = labels[key] ?? labels[key.replace("topology", "failure-domain.beta")];
    return place ? [{ key, operator: "In", values: place.split("__") }] : [];
  });

export interface BoundVolume {
  volume: Volume;
  storageClass?: string;
  /** The type of a Compute Engine disk, where the volume itself gives it. */
  diskType?: string;
}

export function toVolume(raw: V1PersistentVolume): BoundVolume | undefined {
  const { metadata, spec, status } = raw;
  if (!spec?.claimRef || status?.phase !== "Bound") return undefined;
  const required = toNodeAffinity(spec.nodeAffinity?.required);
  const place = placeOf(metadata?.labels ?? {});
  const volume = {
    name: identityOf(raw).name,
    claim: `${spec.claimRef.namespace}/${spec.claimRef.name}`,
    local: Boolean(spec.local || spec.hostPath || required?.every(pinsToNode)),
    exclusive: !spec.accessModes?.some((mode) => mode.endsWith("Many")),
    nodeAffinity: place.length ? (required ?? [[]]).map((term) => [...term, ...place]) : required,
  };
  const diskType = GOOGLE_DISKS.includes(spec.csi?.driver ?? "") ? spec.csi?.volumeAttributes?.type : undefined;
  return { volume, diskType, storageClass: spec.storageClassName };
}

/** Only a class of Compute Engine disks has a type that decides which machines can attach them. */
export function toDiskClass(raw: V1StorageClass): { name: string; diskType: string } | undefined {
  const diskType = raw.parameters?.type ?? "pd-standard";
  // A dynamic class picks a type to suit the node.
  if (!GOOGLE_DISKS.includes(raw.provisioner) || diskType === "dynamic") return undefined;
  return { name: identityOf(raw).name, diskType };
}

export function toAttachment(raw: V1VolumeAttachment): Attachment | undefined {
  const volume = raw.spec.source.persistentVolumeName;
  return volume ? { name: identityOf(raw).name, node: raw.spec.nodeName, volume } : undefined;
}
