import assert from "node:assert/strict";
import type { V1Node } from "@kubernetes/client-node";
import type { Command } from "../support/command.js";
import type { TestSandbox } from "../support/sandbox.js";
import { machineNames } from "../support/stack.js";
import { isReady } from "../support/workloads.js";

export const nodesOf = ({ client }: TestSandbox) => client.list<V1Node>("/api/v1/nodes");

/** Every machine is a usable node of this version, and there are no others. Gives their names. */
export async function assertServing(sandbox: TestSandbox, count: number, version: string) {
  const nodes = await nodesOf(sandbox);
  const names = await machineNames(sandbox);
  assert.deepEqual(nodes.map(({ metadata }) => metadata?.name).sort(), names);
  assert.deepEqual(
    nodes.map((node) => [node.status?.nodeInfo?.kubeletVersion, isReady(node) && !node.spec?.unschedulable]),
    Array(count).fill([`v${version}`, true]),
  );
  return names;
}

export async function assertNothingLeft(sandbox: TestSandbox) {
  assert.deepEqual(await sandbox.machines(), []);
  for (const path of ["/api/v1/nodes", "/api/v1/secrets", "/apis/nodepools.internal/v1/nodepools"]) {
    assert.deepEqual(await sandbox.client.list(path), [], path);
  }
}

/** The command fails with these words, and with no stack trace. Gives its output. */
export async function assertRefused(command: Command, ...patterns: RegExp[]) {
  const { output } = await command.fails();
  for (const pattern of patterns) assert.match(output, pattern);
  assert.doesNotMatch(output, /^\s+at |Error:|undefined|<nil>/m);
  return output;
}
