/** Tells a pod's data on its node's disk from the parts of the node that it only uses. */
import { posix } from "node:path";
import type { V1Pod, V1Volume } from "@kubernetes/client-node";
import { Annotation } from "../../spec/names.js";

const NOT_FILES = ["Socket", "CharDevice", "BlockDevice"];

/** What the kernel, the image or the node's own services put there. Every new node has these afresh. */
const SYSTEM_FOLDERS = [
  ...["/dev", "/proc", "/sys", "/run", "/var/run", "/etc", "/usr", "/lib", "/lib64", "/bin", "/sbin", "/boot"],
  ...["/var/log", "/var/lib/kubelet", "/var/lib/docker", "/var/lib/containerd", "/opt/cni", "/home/kubernetes"],
];

const isSystemPath = (path: string) =>
  path === "/" || path.endsWith(".sock") || SYSTEM_FOLDERS.some((folder) => `${path}/`.startsWith(`${folder}/`));

export function dataPathsOf({ metadata, spec }: V1Pod): string[] {
  const expendable = metadata?.annotations?.[Annotation.safeToEvictLocalVolumes]?.split(/\s*,\s*/) ?? [];
  const isWritten = ({ name }: V1Volume) =>
    [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])].some(({ volumeMounts }) =>
      volumeMounts?.some((mount) => mount.name === name && !mount.readOnly),
    );
  return (spec?.volumes ?? []).flatMap((volume) => {
    const { hostPath, name } = volume;
    if (!hostPath || NOT_FILES.includes(hostPath.type ?? "") || expendable.includes(name)) return [];
    const path = posix.resolve("/", hostPath.path);
    return isWritten(volume) && !isSystemPath(path) ? path : [];
  });
}
