/** The process that is a sandbox. It takes the path of its settings, and tells its parent how the start went. */
import { readFileSync, rmSync } from "node:fs";
import { KubeClient } from "../kubernetes/client.js";
import { messageOf } from "../spec/errors.js";
import type { SandboxInputs } from "./api.js";
import { startControlPlane } from "./control-plane/control-plane.js";
import { newToken } from "./control-plane/credentials.js";
import type { Programs } from "./control-plane/programs.js";
import { Supervisor } from "./control-plane/supervisor.js";
import { controlRoutes } from "./controls.js";
import { layout, readIfPresent, writeWhole } from "./directory.js";
import { emulateGke } from "./gke/routes.js";
import { computeRoutes, type Templates } from "./google/compute-routes.js";
import { MachineStore } from "./google/machine-store.js";
import { PROJECT } from "./google/names.js";
import { Operations } from "./google/operations.js";
import { CloudServer } from "./google/server.js";
import { startKubelets } from "./kubelet/kubelets.js";
import { logMachines } from "./machine-log.js";
import { DAEMON } from "./processes.js";
import type { Delays } from "./timings.js";

export interface DaemonSettings {
  dir: string;
  programs: Programs;
  delays: Delays;
}

export interface StartReport {
  error?: string;
}

const { dir, programs, delays } = JSON.parse(readFileSync(process.argv[2] ?? "", "utf8")) as DaemonSettings;
const paths = layout(dir);
const supervisor = new Supervisor(paths, (error) => void stop(error));
let state: "starting" | "running" | "stopping" = "starting";

/** False once the folder has been deleted, even if a new sandbox has since taken its place. */
const ownsFolder = () => readIfPresent(paths.pid(DAEMON)) === String(process.pid);

const report = (message: StartReport) =>
  new Promise((sent) => (process.connected ? process.send?.(message, sent) : sent(undefined)));

async function stop(error?: unknown) {
  if (state === "stopping") return;
  state = "stopping";
  if (error) console.error(error);
  try {
    await supervisor.close();
    if (ownsFolder()) rmSync(paths.run, { recursive: true, force: true });
    if (error) await report({ error: messageOf(error) });
  } finally {
    process.exit(error ? 1 : 0);
  }
}

async function start() {
  const controlPlane = await startControlPlane(paths, programs, supervisor);
  const store = new MachineStore(delays);
  const client = new KubeClient({ kubeconfig: paths.kubeconfig("system:kubelets") });
  const history = logMachines(store, client);
  const kubeletOf = await startKubelets(client, controlPlane.identity, store, delays);

  const accessToken = newToken();
  const server = new CloudServer(accessToken);
  const templates: Templates = new Map();
  const operations = new Operations();
  server.add(computeRoutes(store, templates, operations));
  const gke = emulateGke(store, operations, delays);
  server.add(gke.routes);
  server.add(controlRoutes({ server, store, history, templates, controlPlane, kubeletOf, delays, gke }));
  const cloud: SandboxInputs["cloud"] = { kind: "gce", project: PROJECT, endpoint: await server.listen(), accessToken };
  if (state === "stopping") return;
  writeWhole(paths.cloud, JSON.stringify(cloud));
  state = "running";
  await report({});
}

for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => void stop());
process.on("uncaughtException", (error) => void stop(error));
setInterval(() => {
  // A parent that goes away before the start is complete was interrupted, and nobody will call `down`.
  if (!ownsFolder() || (state === "starting" && !process.connected)) void stop();
}, 500);
start().catch(stop);
