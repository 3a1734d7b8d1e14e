/** A throwaway Pulumi project whose program imports "pulumi-nodepools" from this checkout's dist/. */
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defer } from "./cleanup.js";
import { Command } from "./command.js";
import { CHECKOUT, pulumiEnvironment } from "./environment.js";

export interface ProjectOptions {
  /** Default: `test`. */
  name?: string;
  /** Added to the environment of every command. Give the sandbox's `env`. */
  env?: NodeJS.ProcessEnv;
  /** A stock CommonJS TypeScript project. Default: an ES module in JavaScript, which starts seconds sooner. */
  typescript?: boolean;
  /** A `node_modules` to use in place of the checkout. */
  modules?: string;
}

export function temporaryFolder(): string {
  const dir = mkdtempSync(join(tmpdir(), "nodepools-test-"));
  defer(() => rmSync(dir, { recursive: true, force: true, maxRetries: 3 }));
  return dir;
}

function linkCheckout(modules: string) {
  mkdirSync(modules);
  symlinkSync(CHECKOUT, join(modules, "pulumi-nodepools"));
  for (const linked of ["@pulumi", "@types", "tsx", "typescript"]) {
    symlinkSync(join(CHECKOUT, "node_modules", linked), join(modules, linked));
  }
}

/** As `pulumi new typescript` writes them. */
export const STOCK_COMPILER_OPTIONS = {
  strict: true,
  target: "es2020",
  module: "commonjs",
  moduleResolution: "node",
  // TypeScript 6 takes that resolution only with this.
  ignoreDeprecations: "6.0",
  skipLibCheck: true,
};

/** Makes the project and its stack, and removes both when the test ends. */
export async function pulumiProject({ name = "test", env: extra, typescript = false, modules }: ProjectOptions = {}) {
  const dir = temporaryFolder();
  const env = { ...pulumiEnvironment(join(dir, ".pulumi")), ...extra };
  const main = typescript ? "index.ts" : "index.js";
  const writeFile = (file: string, text: string) => writeFileSync(join(dir, file), text);
  writeFile("Pulumi.yaml", JSON.stringify({ name, runtime: { name: "nodejs", options: { typescript } } }));
  writeFile("package.json", JSON.stringify({ name, main, type: typescript ? "commonjs" : "module" }));
  if (modules) symlinkSync(modules, join(dir, "node_modules"));
  else linkCheckout(join(dir, "node_modules"));

  const start = (...args: string[]) =>
    new Command("pulumi", ["--non-interactive", "--color=never", ...args], { cwd: dir, env });
  const startUp = (...args: string[]) => start("up", "--yes", "--skip-preview", ...args);
  const succeeding =
    (...command: string[]) =>
    (...args: string[]) =>
      start(...command, ...args).succeeds();
  await start("stack", "init", "test").succeeds();

  return {
    dir,
    env,
    /** Replaces the program. */
    write: (program: string) => writeFile(main, program),
    /** Starts any `pulumi` command. */
    start,
    /** Starts `pulumi up`, for a test that follows it, kills it or expects it to fail. */
    startUp,
    /** Starts this checkout's own command, in the project's environment. */
    nodepools: (...args: string[]) =>
      new Command(process.execPath, [join(CHECKOUT, "dist/sdk/cli/main.js"), ...args], { cwd: dir, env }),

    // Each of these rejects with the output if the command fails.
    up: (...args: string[]) => startUp(...args).succeeds(),
    preview: succeeding("preview"),
    refresh: succeeding("refresh", "--yes", "--skip-preview"),
    destroy: succeeding("destroy", "--yes", "--skip-preview"),
    /** Releases the lock that a killed command has left. */
    cancel: succeeding("cancel", "--yes"),
    /** The state as it is stored, with secrets encrypted. */
    export: async () => (await start("stack", "export").succeeds()).stdout,
    outputs: async <T = Record<string, unknown>>() =>
      JSON.parse((await start("stack", "output", "--json", "--show-secrets").succeeds()).stdout) as T,
  };
}

export type PulumiProject = Awaited<ReturnType<typeof pulumiProject>>;
