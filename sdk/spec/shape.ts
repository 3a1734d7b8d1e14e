/** A machine type that a zone offers. */
export interface Shape {
  machineType: string;
  vcpus: number;
  memoryGb: number;
  arch: "amd64" | "arm64";
  /** GPUs that come with the type. */
  gpu?: { type: string; count: number };
}

/** Amounts by Kubernetes resource name: `cpu` in millicores, `memory` in bytes, `pods` and the rest as counts. */
export type Resources = Readonly<Record<string, number>>;
