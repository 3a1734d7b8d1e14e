/** Finds and ends a sandbox's processes from outside, even after the daemon that started them was killed. */
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { type Layout, readIfPresent } from "./directory.js";

export const DAEMON = "daemon";
const POLL = 20;

export function commandLine(pid: number): string {
  if (existsSync("/proc/self/cmdline")) return readIfPresent(`/proc/${pid}/cmdline`) ?? "";
  return spawnSync("ps", ["-ww", "-o", "args=", "-p", String(pid)], { encoding: "utf8" }).stdout ?? "";
}

/** Ids get reused, but only this sandbox's processes have its folder among their arguments. */
const isOurs = (paths: Layout, pid: number) => commandLine(pid).includes(paths.run);

export function runningPid(paths: Layout, program: string): number | undefined {
  const pid = Number(readIfPresent(paths.pid(program)));
  return pid > 0 && isOurs(paths, pid) ? pid : undefined;
}

/** Nothing in a sandbox outlives it, so no program needs the time to shut down cleanly. */
async function end(paths: Layout, program: string) {
  const pid = runningPid(paths, program);
  if (!pid) return;
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
  while (isOurs(paths, pid)) await delay(POLL);
}

/** Asks the daemon to end its children, and ends whatever a dead or stuck one has left. False if there was nothing. */
export async function stopSandbox(paths: Layout): Promise<boolean> {
  if (!existsSync(paths.run)) return false;
  const daemon = runningPid(paths, DAEMON);
  if (daemon) {
    process.kill(daemon, "SIGTERM");
    const deadline = Date.now() + 10_000;
    while (isOurs(paths, daemon) && Date.now() < deadline) await delay(POLL);
    await end(paths, DAEMON);
  }
  const files = existsSync(paths.run) ? readdirSync(paths.run) : [];
  await Promise.all(files.filter((file) => file.endsWith(".pid")).map((file) => end(paths, file.slice(0, -4))));
  rmSync(paths.run, { recursive: true, force: true });
  return true;
}
