/** Starts a sandbox's daemon, which outlives the caller. */
import { spawn } from "node:child_process";
import { closeSync, mkdirSync, openSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { extname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { UserError } from "../spec/errors.js";
import type { Sandbox, SandboxOptions } from "./api.js";
import { findPrograms } from "./control-plane/programs.js";
import type { DaemonSettings, StartReport } from "./daemon.js";
import { type Layout, layout, resolveDir, writeWhole } from "./directory.js";
import { openSandbox } from "./handle.js";
import { DAEMON, runningPid, stopSandbox } from "./processes.js";

/** Resolves once the sandbox is usable. It runs until `down()`, or until its folder is deleted. */
export async function startSandbox({ dir: folder, ...timings }: SandboxOptions = {}): Promise<Sandbox> {
  const dir = resolveDir(folder);
  const paths = layout(dir);
  const { withTimings } = await import("./timings.js");
  const settings: DaemonSettings = { dir, delays: withTimings(timings), programs: await findPrograms() };

  if (runningPid(paths, DAEMON)) {
    throw new UserError(`A sandbox is already running in ${dir}. Stop it with \`nodepools sandbox down\` first.`);
  }
  await stopSandbox(paths);
  mkdirSync(dir, { recursive: true });
  mkdirSync(paths.run, { mode: 0o700 });
  rmSync(paths.logs, { recursive: true, force: true });
  mkdirSync(paths.logs, { mode: 0o700 });
  // Both hold credentials or paths that mean nothing elsewhere.
  for (const made of [paths.run, paths.logs]) writeWhole(`${made}/.gitignore`, "*\n");

  const { error } = await launch(paths, settings);
  if (error === undefined) return openSandbox(dir);
  await stopSandbox(paths);
  throw new UserError(`The sandbox did not start: ${error}\nIts logs are in ${paths.logs}.`);
}

function launch(paths: Layout, settings: DaemonSettings): Promise<StartReport> {
  const extension = extname(import.meta.url);
  const script = fileURLToPath(new URL(`daemon${extension}`, import.meta.url));
  const loader = () => ["--import", pathToFileURL(createRequire(import.meta.url).resolve("tsx")).href];
  const settingsPath = paths.file("settings.json");
  writeWhole(settingsPath, JSON.stringify(settings));

  const log = openSync(paths.log(DAEMON), "a");
  const daemon = spawn(process.execPath, [...(extension === ".ts" ? loader() : []), script, settingsPath], {
    detached: true,
    stdio: ["ignore", log, log, "ipc"],
    // The caller's loaders and debugger are not meant for the daemon.
    env: { ...process.env, NODE_OPTIONS: "" },
  });
  closeSync(log);
  writeWhole(paths.pid(DAEMON), String(daemon.pid));

  return new Promise<StartReport>((resolve, reject) => {
    daemon.once("message", (report) => resolve(report as StartReport));
    daemon.once("exit", (code, signal) => resolve({ error: `its daemon ended with ${signal ?? `code ${code}`}.` }));
    daemon.once("error", reject);
  }).finally(() => {
    if (daemon.connected) daemon.disconnect();
    daemon.unref();
  });
}
