/** A sandbox's folder, which is how every other process finds it. */
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { SandboxInputs, SandboxUser } from "./api.js";

export const resolveDir = (dir?: string) => resolve(dir || process.env.NODEPOOLS_SANDBOX || ".sandbox");

export function layout(dir: string) {
  const run = join(dir, "sandbox-run");
  const logs = join(dir, "sandbox-logs");
  return {
    /** Exists from the start of `up` to the end of `down`, and only one daemon can create it. */
    run,
    logs,
    /** Written last, so it means that the sandbox is usable. */
    cloud: join(run, "cloud.json"),
    audit: join(logs, "audit.log"),
    file: (name: string) => join(run, name),
    pid: (program: string) => join(run, `${program}.pid`),
    log: (program: string) => join(logs, `${program}.log`),
    kubeconfig: (user: SandboxUser | `system:${string}`) => join(run, `${user.replace(":", "-")}.kubeconfig`),
  };
}
export type Layout = ReturnType<typeof layout>;

/** Undefined if there is no such file. */
export function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "ESRCH"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

/** A reader sees all of it or none. */
export function writeWhole(path: string, text: string) {
  writeFileSync(`${path}.part`, text, { mode: 0o600 });
  renameSync(`${path}.part`, path);
}

export function readCloud(paths: Layout) {
  const text = readIfPresent(paths.cloud);
  return text === undefined ? undefined : (JSON.parse(text) as SandboxInputs["cloud"]);
}
