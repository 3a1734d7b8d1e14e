/** Runs a program under Pulumi's mocks. They are global, and a refusal is an unhandled rejection, so it gets a process. */
import assert from "node:assert/strict";
import { join } from "node:path";
import type { CustomTimeouts } from "@pulumi/pulumi";
import { Command } from "./command.js";
import { CHECKOUT } from "./environment.js";

export interface Registered {
  type: string;
  name: string;
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- as Pulumi types them
  inputs: Record<string, any>;
  /** The inputs, with what a provider would compute. */
  state: object;
  provider?: string;
  /** `parent` is the parent's type. */
  options: { parent?: string; customTimeouts?: CustomTimeouts; retainOnDelete?: boolean };
}

interface MockOptions {
  config?: Record<string, string>;
  /** What a provider would compute is unknown. */
  preview?: boolean;
  env?: NodeJS.ProcessEnv;
}

export function underMocks(program: string, { config = {}, preview, env }: MockOptions = {}) {
  const imports = ["tsx", join(import.meta.dirname, "mock-monitor.ts")].flatMap((it) => ["--import", it]);
  const keyed = Object.entries(config).map(([key, value]) => [`project:${key}`, value]);
  const settings = { PULUMI_CONFIG: JSON.stringify(Object.fromEntries(keyed)), MOCK_PREVIEW: preview ? "1" : "" };
  const command = new Command(process.execPath, [...imports, "--input-type=module", "--eval", program], {
    cwd: CHECKOUT,
    env: { ...process.env, ...env, ...settings },
  });
  return {
    refusal: async () => (await command.fails()).output,
    async resources() {
      const all = JSON.parse((await command.succeeds()).stdout.trim().split("\n").at(-1) ?? "") as Registered[];
      const find = (type: string, name?: string) =>
        all.find((it) => it.type.endsWith(type) && (name ?? it.name) === it.name) ?? assert.fail(`No ${type} ${name}`);
      return { all, find };
    },
  };
}
