import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { defer } from "./cleanup.js";
import { Changes, eventually } from "./waiting.js";

export interface Outcome {
  /** Null after a signal. */
  code: number | null;
  stdout: string;
  /** Both streams, as they came. */
  output: string;
}

/** Zombies have ended, whether or not anything collects them. */
function liveProcesses() {
  const rows = execFileSync("ps", ["-A", "-o", "pid=,ppid=,stat=,lstart="], { encoding: "utf8" }).trim().split("\n");
  return rows.flatMap((row) => {
    const [pid, parent, state, ...start] = row.trim().split(/\s+/);
    return state?.startsWith("Z") ? [] : [{ pid: Number(pid), parent: Number(parent), start: start.join(" ") }];
  });
}

type Process = ReturnType<typeof liveProcesses>[number];

const descendantsOf = (pid: number | undefined, all: Process[]): Process[] =>
  all.filter(({ parent }) => parent === pid).flatMap((child) => [child, ...descendantsOf(child.pid, all)]);

const killers = new Set<() => void>();
process.once("exit", () => killers.forEach((kill) => kill()));

/** A running program. When the test ends it is killed, with all that it has started. */
export class Command {
  stdout = "";
  output = "";
  /** Resolves when it has ended, with any exit code. */
  readonly ended: Promise<Outcome>;
  private readonly child: ChildProcess;
  private readonly changes = new Changes();
  private readonly orphans: Process[] = [];
  private over = false;

  constructor(program: string, args: string[], options: { cwd?: string; env?: NodeJS.ProcessEnv } = {}) {
    const child = (this.child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"] }));
    child.stdout.setEncoding("utf8").on("data", (text) => (this.stdout += text));
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => {
        this.output += text;
        this.changes.notify();
      });
    }
    child.on("error", (error) => (this.output += error.message));
    // The orphans of a killed program may hold its pipes open.
    child.on("exit", (_, signal) => signal && [child.stdout, child.stderr].forEach((stream) => stream.destroy()));
    this.ended = new Promise((resolve) =>
      child.on("close", (code) => {
        this.over = true;
        this.changes.notify();
        resolve({ code, stdout: this.stdout, output: this.output });
      }),
    );
    killers.add(this.killAll);
    defer(() => {
      killers.delete(this.killAll);
      this.killAll();
      return this.ended;
    });
  }

  /** Rejects with the output unless it exits with 0. */
  succeeds = () => this.expect((code) => code === 0);
  /** Rejects with the output if it exits with 0. */
  fails = () => this.expect((code) => code !== 0);

  /** The first line that matches, whenever it was printed. Rejects if the program ends without one. */
  line(pattern: RegExp): Promise<string> {
    return this.changes.until(() => {
      const line = this.output.split("\n").find((it) => pattern.test(it));
      if (!line && this.over) throw this.failure(`ended with no line that matches ${pattern}`);
      return line;
    });
  }

  /** Signals the program alone, and not what it has started. The default is `kill -9`. */
  kill(signal: NodeJS.Signals = "SIGKILL"): Promise<Outcome> {
    if (this.child.pid && !this.over) {
      this.orphans.push(...descendantsOf(this.child.pid, liveProcesses()));
      this.child.kill(signal);
    }
    return this.ended;
  }

  /** Resolves once every process that it had started by the time of `kill` has ended. */
  orphansEnd = () => eventually(() => !this.liveOrphans().length);

  /** The start time tells an orphan from a later process with its id. */
  private liveOrphans() {
    if (!this.orphans.length) return [];
    return liveProcesses().filter(({ pid, start }) => this.orphans.some((it) => it.pid === pid && it.start === start));
  }

  private killAll = () => {
    void this.kill();
    for (const { pid } of this.liveOrphans()) {
      try {
        process.kill(pid, "SIGKILL");
      } catch {
        // It ended by itself in the meantime.
      }
    }
  };

  private async expect(isExpected: (code: number | null) => boolean) {
    const outcome = await this.ended;
    if (!isExpected(outcome.code)) throw this.failure(`exited with ${outcome.code}`);
    return outcome;
  }

  private failure = (what: string) => new Error(`\`${this.child.spawnargs.join(" ")}\` ${what}:\n${this.output}`);
}
