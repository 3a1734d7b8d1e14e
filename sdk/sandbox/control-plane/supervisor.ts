/** The daemon's child processes. */
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { type Layout, readIfPresent, writeWhole } from "../directory.js";

export class Supervisor {
  private readonly children = new Map<string, { child: ChildProcess; ended: Promise<void> }>();
  private closed = false;

  /** `onCrash` hears of a program that ends without having been stopped. */
  constructor(
    private readonly paths: Layout,
    private readonly onCrash: (error: Error) => void,
  ) {}

  start(name: string, program: string, args: string[]) {
    if (this.closed) throw new Error("The sandbox is stopping.");
    const log = openSync(this.paths.log(name), "a");
    // An empty environment keeps out proxies, and the ETCD_* variables that etcd reads as flags.
    const child = spawn(program, args, { stdio: ["ignore", log, log], env: { PATH: process.env.PATH } });
    closeSync(log);
    const ended = new Promise<string>((resolve) => {
      child.once("error", (error) => resolve(error.message));
      child.once("exit", (code, signal) => resolve(signal ?? `code ${code}`));
    }).then((cause) => {
      if (!child.killed) this.onCrash(new Error(`${name} ended with ${cause}. ${this.lastWords(name)}`));
    });
    this.children.set(name, { child, ended });
    writeWhole(this.paths.pid(name), String(child.pid));
  }

  /** A clean shutdown of the API server can take over ten seconds, and would save nothing that is wanted. */
  async stop(name: string) {
    const running = this.children.get(name);
    running?.child.kill("SIGKILL");
    await running?.ended;
  }

  async close() {
    this.closed = true;
    await Promise.all([...this.children.keys()].map((name) => this.stop(name)));
  }

  private lastWords(name: string) {
    return readIfPresent(this.paths.log(name))?.trimEnd().split("\n").at(-1) ?? "";
  }
}
