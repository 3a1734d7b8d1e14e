/**
 * What a node leaves for pods, where its driver does not say. It reserves what GKE does, which is more than most
 * kubelets do, so it errs on the safe side. The figures are from GoogleCloudPlatform/cluster-autoscaler (Copyright
 * Google LLC, Apache-2.0), and those for the disk from GKE's page "About GKE node sizing".
 */
import { GPU_RESOURCE } from "./names.js";
import type { Resources, Shape } from "./shape.js";

export interface NodeOptions {
  maxPods?: number;
  gpus?: number;
  diskSizeGb?: number;
}

type Brackets = [width: number, share: number][];

const RESERVED_MILLICORES: Brackets = [
  [1000, 0.06],
  [1000, 0.01],
  [2000, 0.005],
  [Infinity, 0.0025],
];
/** GKE's brackets take a gigabyte to be 1,000 MiB. */
const RESERVED_MEBIBYTES: Brackets = [
  [4000, 0.25],
  [4000, 0.2],
  [8000, 0.1],
  [112_000, 0.06],
  [Infinity, 0.02],
];
const EVICTION_THRESHOLD_MIB = 100;
export const KUBELET_MAX_PODS = 110;
/** Where the pool does not say. */
const USUAL_DISK_GB = 100;

function shareOf(amount: number, brackets: Brackets): number {
  let total = 0;
  for (const [width, share] of brackets) {
    total += Math.min(amount, width) * share;
    amount = Math.max(0, amount - width);
  }
  return Math.floor(total);
}

export function estimateAllocatable(
  shape: Shape,
  { maxPods = KUBELET_MAX_PODS, gpus = shape.gpu?.count, diskSizeGb = USUAL_DISK_GB }: NodeOptions = {},
): Resources {
  const millicores = shape.vcpus * 1000;
  const cpu = shareOf(millicores, RESERVED_MILLICORES) + (maxPods > KUBELET_MAX_PODS ? 400 : 0);
  const mebibytes = shape.memoryGb * 1024;
  const kubelet = mebibytes <= 1024 ? 255 : shareOf(mebibytes, RESERVED_MEBIBYTES);
  // A line through the kernel's measured share: 177 MiB at 4 GiB, 387 at 16, 668 at 32.
  const kernel = 107 + 17.5 * shape.memoryGb;
  // A tenth of the disk is the eviction threshold, and the system takes the least of these.
  const storageGb = 0.9 * diskSizeGb - Math.min(0.5 * diskSizeGb, 6 + 0.35 * diskSizeGb, 100);
  return {
    cpu: millicores - cpu,
    memory: Math.floor(mebibytes - kubelet - kernel - EVICTION_THRESHOLD_MIB) * 2 ** 20,
    "ephemeral-storage": Math.floor(storageGb * 2 ** 30),
    pods: maxPods,
    ...(gpus ? { [GPU_RESOURCE]: gpus } : {}),
  };
}
