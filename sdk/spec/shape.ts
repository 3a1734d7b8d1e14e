export interface Gpu {
  type: string;
  count: number;
}

/** Amounts by Kubernetes resource name: `cpu` in millicores, `memory` in bytes, `pods` and the rest as counts. */
export type Resources = Readonly<Record<string, number>>;

export function mostOfEach(all: readonly Resources[]): Resources {
  const most: Record<string, number> = {};
  for (const [name, amount] of all.flatMap((it) => Object.entries(it))) most[name] = Math.max(most[name] ?? 0, amount);
  return most;
}

/** A machine type that a zone offers. */
export interface Shape {
  machineType: string;
  vcpus: number;
  memoryGb: number;
  arch: "amd64" | "arm64";
  /** GPUs that come with the type. */
  gpu?: Gpu;
  /** What a rule's `machineFamily` names. Default: the type's name, up to its first `-` or `.`. */
  family?: string;
  /** What its node leaves for pods. Default: an estimate from its size. */
  allocatable?: Resources;
  /** Labels that the cloud or an agent gives its node. The first real node corrects them. Default: none. */
  labels?: Record<string, string>;
  /** In any one currency. The cheapest type that meets a rule is tried first, and without prices the smallest. */
  hourlyPrice?: { onDemand?: number; spot?: number };
  /** The values of `nodeConfig.diskType` that it can boot from. Default: any. */
  diskTypes?: readonly string[];
}
