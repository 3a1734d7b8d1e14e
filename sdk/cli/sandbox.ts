/** `nodepools sandbox`. */
import { Command, InvalidArgumentError } from "commander";
import type { ForeignPool, SandboxMachine, SandboxOptions } from "../sandbox/api.js";
import { layout, resolveDir } from "../sandbox/directory.js";
import { openSandbox, startSandbox } from "../sandbox/index.js";
import { stopSandbox } from "../sandbox/processes.js";
import { formatDuration } from "../spec/duration.js";
import { table } from "./table.js";

interface Common {
  dir?: string;
  json?: boolean;
}

const shellQuote = (text: string) => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);

function parseCount(text: string): number {
  if (text === "unlimited") return Infinity;
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number, or "unlimited".');
}

function machineTable(machines: SandboxMachine[]): string {
  const header = ["NAME", "ZONE", "TYPE", "MODEL", "STATUS", "AGE", "NOTE"];
  const rows = machines.map((machine) => [
    machine.name,
    machine.zone,
    machine.machineType,
    machine.spot ? "spot" : machine.flexStart ? "flex-start" : machine.reservation ? "reserved" : "on-demand",
    machine.status,
    formatDuration(Date.now() - machine.createdAt),
    machine.joinError ? `Not joined: ${machine.joinError}` : "",
  ]);
  return table([header, ...rows]);
}

export function sandboxCommand(): Command {
  const sandbox = new Command("sandbox").description("run a local Kubernetes control plane and an emulated cloud");
  const command = (name: string, description: string) =>
    sandbox
      .command(name)
      .description(description)
      .option("--dir <folder>", "the sandbox's folder (default: $NODEPOOLS_SANDBOX, or else ./.sandbox)");

  command("up", "start a sandbox, and return once it is usable")
    .option("--boot <duration>", "how long a machine takes to join (default: 2s)")
    .option("--pod-start <duration>", "how long a pod takes to get ready (default: 1s)")
    .option("--pod-stop <duration>", "how long a pod takes to stop (default: 500ms)")
    .action(async (options: SandboxOptions) => {
      const { dir } = await startSandbox(options);
      const where = options.dir ? ` --dir ${shellQuote(dir)}` : "";
      console.log(`The sandbox is running in ${dir}. To point this shell at it:`);
      console.log(`  eval "$(npx nodepools sandbox env${where})"`);
    });

  command("down", "end the sandbox's processes, and discard its cluster and machines").action(
    async (options: Common) => {
      const dir = resolveDir(options.dir);
      const stopped = await stopSandbox(layout(dir));
      console.log(stopped ? `Stopped the sandbox in ${dir}.` : `No sandbox was running in ${dir}.`);
    },
  );

  command("env", "print the variables that point kubectl, nodepools and sandbox() at the sandbox")
    .option("--json", "print JSON")
    .action(({ dir, json }: Common) => {
      const { env } = openSandbox(dir);
      const exports = Object.entries(env).map(([name, value]) => `export ${name}=${shellQuote(value)}`);
      console.log(json ? JSON.stringify(env, null, 2) : exports.join("\n"));
    });

  command("machines", "list the emulated cloud's machines")
    .option("--json", "print JSON")
    .action(async ({ dir, json }: Common) => {
      const machines = await openSandbox(dir).machines();
      console.log(json ? JSON.stringify(machines, null, 2) : machineTable(machines));
    });

  command("stock", "set how many more machines of a family can be had")
    .argument("<family>", "such as n2")
    .argument("<count>", 'a whole number, or "unlimited"', parseCount)
    .option("--spot", "set the stock of Spot machines, which is separate")
    .option("--zone <zone>", "set it for one zone (default: one count that all zones share)")
    .action(async (family: string, count: number, { dir, spot, zone }: Common & { spot?: boolean; zone?: string }) => {
      const limit = count === Infinity ? null : count;
      await openSandbox(dir).stock(family, limit, { spot, zone });
      console.log(`Stock of ${spot ? "Spot " : ""}${family} in ${zone ?? "all zones"}: ${limit ?? "unlimited"}.`);
    });

  command(
    "foreign-pool",
    "make a GKE node pool that is not ours, to check and adopt, and return once its nodes are Ready",
  )
    .argument("<name>", "its nodes get the label cloud.google.com/gke-nodepool=NAME")
    .argument("<count>", "how many nodes it has", parseCount)
    .option("--zone <zone>", "default: us-central1-a")
    .option("--machine-type <type>", "default: n2-standard-4")
    .option("--node-version <version>", "default: the control plane's")
    .action(
      async (
        name: string,
        count: number,
        { dir, nodeVersion, ...options }: Common & ForeignPool & { nodeVersion?: string },
      ) => {
        const { zone, machineType, version } = await openSandbox(dir).foreignPool(name, count, {
          ...options,
          version: nodeVersion,
        });
        console.log(`Node pool ${name}: ${count} of ${machineType} in ${zone}, at version ${version}.`);
      },
    );

  return sandbox;
}
