export interface Gpu {
  type: string;
  count: number;
}

/** Amounts by Kubernetes resource name: `cpu` in millicores, `memory` in bytes, `pods` and the rest as counts. */
export type Resources = Readonly<Record<string, number>>;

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
  /** In any one currency. The cheapest type that meets a rule is tried first, and without prices the smallest. */
  hourlyPrice?: { onDemand?: number; spot?: number };
  /** The values of `nodeConfig.diskType` that it can boot from. Default: any. */
  diskTypes?: readonly string[];
}
