/** A Pulumi stack of pools on a sandbox. */
import { join } from "node:path";
import type { ClassInput } from "../../sdk/spec/compute-class.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import { Command } from "./command.js";
import { type ProjectOptions, pulumiProject } from "./pulumi.js";
import type { TestSandbox } from "./sandbox.js";

export const [OLD, NEW] = ["1.33.4", "1.34.1"];
export const ZONES = ["us-central1-a", "us-central1-b", "us-central1-c"];

const BASE = {
  nodeLocations: ZONES.slice(0, 1),
  nodeCount: 2,
  version: OLD,
  nodeConfig: { machineType: "n2-standard-4" },
  health: { stableFor: "0s" },
};

/** In a pool's inputs, stands for an expression in its program. */
export const code = (expression: string) => `<<${expression}>>`;
export const secret = (text: string) => code(`pulumi.secret('${text}')`);

type Changes = { [Field in keyof PoolInput]?: unknown };

/** The statement that declares a small pool, with these inputs changed. */
export function pool(name: string, changes: Changes = {}) {
  const inputs = JSON.stringify({ ...BASE, ...changes }).replace(/"<<(.*?)>>"/g, "$1");
  return `export const ${name} = outputsOf(new NodePool("${name}", { ...sandbox(), ...${inputs} }));`;
}

/** The statement that declares a class which creates its pools. */
export function computeClass(name: string, changes: Partial<ClassInput>) {
  const { nodeLocations, health } = BASE;
  const inputs = JSON.stringify({ nodeLocations, health, nodePoolAutoCreation: { enabled: true }, ...changes });
  return `new ComputeClass("${name}", { ...sandbox(), ...${inputs} });`;
}

const PREAMBLE = `
  import * as pulumi from "@pulumi/pulumi";
  import { ComputeClass, NodePool } from "pulumi-nodepools";
  import { sandbox } from "pulumi-nodepools/sandbox";
  const outputsOf = ({ phase, nodes, updatedNodes }) => ({ phase, nodes, updatedNodes });
`;

export async function poolStack(sandbox: { env: Record<string, string> }, options?: ProjectOptions) {
  const project = await pulumiProject({ ...options, env: sandbox.env });
  return {
    ...project,
    /** Replaces the program with these statements. */
    declare: (...statements: string[]) => project.write([PREAMBLE, ...statements].join("\n")),
    async kubectl(...args: string[]) {
      const all = ["--cache-dir", join(project.dir, ".kube"), ...args];
      return (await new Command("kubectl", all, { env: project.env }).succeeds()).stdout;
    },
  };
}

export const machineNames = async (sandbox: Pick<TestSandbox, "machines">) =>
  (await sandbox.machines()).map(({ name }) => name).sort();
