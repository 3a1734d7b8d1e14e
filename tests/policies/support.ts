import { type ResourceValidationArgs, type StackValidationArgs, unknownCheckingProxy } from "@pulumi/policy";
import { policies, type PolicyOptions } from "../../policies/index.js";
import { typeOf } from "../../sdk/resources/program/stub.js";

export type Name = Exclude<keyof PolicyOptions, "all">;
export interface Resource {
  type: string;
  props: object;
}

const BASE = {
  name: "web",
  nodeLocations: ["us-central1-a"],
  nodeCount: 3,
  nodeConfig: { machineType: "n2-standard-4" },
};

export const ourPool = (props: object): Resource => ({ type: typeOf("NodePool"), props: { ...BASE, ...props } });
export const gkePool = (props: object): Resource => ({
  type: "gcp:container/nodePool:NodePool",
  props: { ...BASE, ...props },
});
export const cluster = (props: object): Resource => ({ type: "gcp:container/cluster:Cluster", props });
export const inlinePool = (props: object) => cluster({ nodePools: [{ ...BASE, ...props }] });
export const ourClass = (spec: object): Resource => ({
  type: typeOf("ComputeClass"),
  props: { name: "batch", ...spec },
});
export const gkeClass = (spec: object): Resource => ({
  type: "kubernetes:cloud.google.com/v1:ComputeClass",
  props: { metadata: { name: "batch" }, spec },
});
export const budget = (spec: object): Resource => ({
  type: "kubernetes:policy/v1:PodDisruptionBudget",
  props: { spec },
});

/** Calls a policy as Pulumi does. */
export function violations(name: Name, resources: Resource[], config: object = {}) {
  const policy = policies.find((it) => it.name === name)!;
  const found: string[] = [];
  const report = (message: string) => void found.push(message);
  const all = resources.map(({ type, props }) => ({
    type,
    props: unknownCheckingProxy(props),
    getConfig: () => config,
  }));
  if ("validateStack" in policy)
    void policy.validateStack({ resources: all, getConfig: () => config } as unknown as StackValidationArgs, report);
  else for (const args of all) void policy.validateResource(args as unknown as ResourceValidationArgs, report);
  return found;
}
