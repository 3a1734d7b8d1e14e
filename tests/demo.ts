/** `npm run demo`: creates the quick-start pool on a sandbox, deploys an app, and upgrades the pool under it. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { KubeClient } from "../sdk/kubernetes/client.js";
import { startSandbox } from "../sdk/sandbox/index.js";
import { cleanUp, defer } from "./support/cleanup.js";
import { CHECKOUT, pulumiEnvironment } from "./support/environment.js";
import { temporaryFolder } from "./support/pulumi.js";
import { startMeasuring } from "./support/watcher.js";
import { workloads } from "./support/workloads.js";

const REPLICAS = 10;
const heading = (text: string) => console.log(`\n== ${text}`);
const secondsSince = (start: number) => `${Math.round((performance.now() - start) / 1000)} s`;

async function demo() {
  const dir = temporaryFolder();
  heading("Starting a Kubernetes control plane and an emulated cloud");
  const sandbox = await startSandbox({ dir: join(dir, "sandbox") });
  const client = new KubeClient({ kubeconfig: sandbox.kubeconfigPathOf("observer") });
  defer(() => client.close().finally(sandbox.down));

  const env = { ...pulumiEnvironment(dir), ...sandbox.env };
  async function run(program: string, ...args: string[]) {
    const [code] = await once(spawn(program, args, { cwd: CHECKOUT, env, stdio: "inherit" }), "exit");
    if (code !== 0) throw new Error(`${program} ${args[0]} failed`);
  }
  const up = (...args: string[]) => run("pulumi", "up", "--yes", "--skip-preview", "--non-interactive", ...args);
  await run("pulumi", "stack", "init", "demo", "--non-interactive");
  defer(() => run("pulumi", "stack", "rm", "demo", "--yes", "--force"));

  heading("Creating the pool: pulumi up");
  await up();
  heading(`Deploying ${REPLICAS} replicas, with a budget of one unavailable`);
  await workloads(client).deploy("app", { replicas: REPLICAS, budget: { maxUnavailable: 1 } });

  heading("Upgrading the pool: pulumi up --config version=1.34.1");
  const watcher = await startMeasuring({ ...sandbox, client });
  const start = performance.now();
  await up("--config", "version=1.34.1");
  const took = secondsSince(start);
  const { nodesRemoved, machines, usableNodes, fewestReady } = await watcher.stop();
  await run("kubectl", "get", "nodepools,nodes");
  return [
    `Nodes replaced:        ${nodesRemoved}, in ${took}`,
    `Peak machines:         ${machines.most}`,
    `Fewest usable nodes:   ${usableNodes.fewest}`,
    `Fewest ready replicas: ${fewestReady.app} of ${REPLICAS}`,
  ];
}

process.once("SIGINT", () => void cleanUp().finally(() => process.exit(130)));
const measured = await demo().finally(cleanUp);
heading(`Measured by an independent watcher (the whole demo took ${secondsSince(0)})`);
console.log(measured.join("\n"));
