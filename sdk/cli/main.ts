#!/usr/bin/env node
/** The `nodepools` command. Each subcommand loads its own code, so that none pays for another. */
import { createRequire } from "node:module";
import { Command } from "commander";
import { messageOf } from "../spec/errors.js";
import * as steer from "../steer.js";
import { sandboxCommand } from "./sandbox.js";

const { version } = createRequire(import.meta.url)("pulumi-nodepools/package.json") as { version: string };

const program = new Command("nodepools")
  .description("Inspect and steer node pools")
  .version(version)
  .option("--kubeconfig <file>", "default: $KUBECONFIG, or else ~/.kube/config")
  .option("--context <name>", "default: the kubeconfig's current one")
  .option(
    "--driver <module>",
    "a driver module that may be loaded; repeat it for more (default: $NODEPOOLS_DRIVERS)",
    (module: string, earlier: string[] = []) => [...earlier, module],
  )
  .configureHelp({ showGlobalOptions: true });

/** The first signal lets a runner hand its leases over. The second ends it at once. */
function optionsOf<Options extends object>(command: Command) {
  const stopping = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => stopping.abort());
  return {
    ...command.optsWithGlobals<Options & { kubeconfig?: string; context?: string; json?: boolean }>(),
    drivers: program.opts<{ driver?: string[] }>().driver,
    signal: stopping.signal,
  };
}

program
  .command("check")
  .description("say what would block a drain of any nodes and what it would hurt, and change nothing")
  .option("-l, --selector <selector>", "the nodes' labels, as for kubectl (default: all but the control plane)")
  .option("--json", "print JSON, with times in milliseconds")
  .action(async (_, command: Command) => (await import("./check.js")).check(command.optsWithGlobals()));

program
  .command("status [pool-or-class]")
  .description("show what a pool waits for and why, or why a compute class chose its machines")
  .option("--watch", "print again at each change")
  .option("--html <file>", "also write the pool's timeline as a page")
  .option("--json", "print JSON")
  .action(async (pool: string | undefined, _, command: Command) =>
    (await import("./status.js")).status(pool, optionsOf(command)),
  );

for (const [verb, description] of [
  ["pause", "stop every eviction and deletion at once"],
  ["cancel", "finish the nodes that have started, and start no more"],
  ["resume", "continue a paused or cancelled rollout, or start a rolled-back one again"],
  ["rollback", "return to the last healthy revision"],
  ["complete", "end a blue-green soak, and delete blue"],
] as const) {
  const steering = program.command(`${verb} <pool>`).description(description);
  if (verb === "resume") steering.option("--now", "go on although no maintenance window is open");
  steering
    .option("--reason <text>", "why, for the history")
    .option("--json", "print the outcome as JSON, and progress to stderr")
    .action(async (pool: string, _, command: Command) => {
      const options = optionsOf(command);
      const outcome = await steer[verb](pool, { ...options, onProgress: options.json ? console.error : console.log });
      console.log(
        options.json ? JSON.stringify(outcome) : `${pool} is ${outcome.phase}${outcome.paused ? ", and paused" : ""}.`,
      );
    });
}

for (const [verb, description] of [
  ["hold", "keep nodes from being drained or removed, also in mid-drain"],
  ["unhold", "let held nodes go"],
  ["force", "replace nodes, and delete their pods whatever their budgets say"],
] as const) {
  program
    .command(`${verb} <node...>`)
    .description(description)
    .option("--reason <text>", "why, for the status and the history")
    .option("--json", "print JSON")
    .action(async (nodes: string[], _, command: Command) =>
      (await import("./nodes.js")).command(verb, nodes, optionsOf(command)),
    );
}

program
  .command("history <pool>")
  .description("show the last rollouts and commands: when, who, why, and how they ended")
  .option("--json", "print JSON, with times in milliseconds")
  .action(async (pool: string, _, command: Command) =>
    (await import("./history.js")).history(pool, optionsOf(command)),
  );

program
  .command("plan <pool-or-class>")
  .description("forecast a pool's rollout or a compute class's update, name its blockers, and change nothing")
  .option("--node-version <version>", "as if the pool were upgraded to this version")
  .option("--machine-type <type>", "as if the pool changed to this machine type")
  .option("--strategy <name>", "as if with SURGE or BLUE_GREEN")
  .option("--max-surge <count>", "as if with this maxSurge")
  .option("--max-unavailable <count>", "as if with this maxUnavailable, a number or auto")
  .option("--html <file>", "also write the timeline as a page")
  .option("--json", "print JSON, with times in milliseconds")
  .action(async (pool: string, _, command: Command) => (await import("./plan.js")).plan(pool, optionsOf(command)));

program
  .command("recycle <node...>")
  .description("ask for nodes to be replaced, each after its replacement has joined")
  .option("--json", "print JSON")
  .action(async (nodes: string[], _, command: Command) =>
    (await import("./nodes.js")).command("recycle", nodes, optionsOf(command)),
  );

program
  .command("validate <file...>")
  .description("check ComputeClass manifests offline: whether each is valid for GKE, and whether nodepools can run it")
  .option("--json", "print JSON")
  .action(async (files: string[], options: { json?: boolean }) =>
    (await import("./validate.js")).validate(files, options),
  );

program
  .command("run")
  .description("run the controller")
  .option("--once", "work until every pool is settled or at a long wait, and then exit")
  .option("--listen <host:port>", "serve /metrics, /healthz and /readyz (default: none)")
  .option("--json", "log JSON lines (the default without --once)")
  .action(async (_, command: Command) => (await import("./run.js")).run(optionsOf(command)));

program.addCommand(sandboxCommand());

// A reader such as `head` may leave early.
process.stdout.on("error", () => process.exit());
await program.parseAsync().catch((error: unknown) => {
  console.error(error instanceof TypeError ? error : `error: ${messageOf(error)}`);
  process.exitCode = 1;
});
