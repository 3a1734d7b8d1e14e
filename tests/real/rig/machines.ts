/** Powers a real machine on and off for each instance of the emulated Compute Engine, and serves its metadata. */
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, cpSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { type Instance, metadataOf } from "../../../sdk/sandbox/google/instance.js";
import type { MachineStore } from "../../../sdk/sandbox/google/machine-store.js";
import { TOOLCHAIN } from "./install.js";
import { addressOf, GATEWAY, plugIn, podRangeOf, PODS } from "./network.js";

/** A machine's root is this unprivileged user, so that its kubelet cannot change the computer's sysctls or cgroups. */
const FIRST_ID = 100_000;

/** It says that its namespaces exist, and goes on once it has been given its IDs and its network. */
const POWER_ON = `echo >&3; read -r; exec setpriv --reuid 0 --regid 0 --clear-groups --pdeathsig KILL \
  unshare --mount --uts --ipc --pid --fork --kill-child --mount-proc bash "$SCRIPTS/machine.sh"`;

export async function startMachines(dir: string, store: MachineStore, kubeconfig: string) {
  // That user may not be allowed into the checkout.
  const [tools, scripts] = [join(dir, "toolchain"), join(dir, "scripts")];
  chmodSync(dir, 0o755);
  mkdirSync(tools);
  execFileSync("mount", ["--bind", "--read-only", TOOLCHAIN, tools]);
  for (const name of ["machine.sh", "stand-ins"])
    cpSync(join(import.meta.dirname, name), join(scripts, name), { recursive: true, verbatimSymlinks: true });

  const running = new Map<string, { instance: Instance; child: ChildProcess }>();
  const folders = new Map<string, string>();
  let booted = 0;

  async function powerOn(instance: Instance) {
    const number = 10 + (booted++ % 240);
    const folder = join(dir, `${instance.name}-${instance.id}`);
    mkdirSync(folder);
    chownSync(folder, FIRST_ID, FIRST_ID);
    folders.set(instance.name, folder);
    const log = openSync(join(folder, "console.log"), "w");
    const env = {
      ...{ PATH: "/usr/sbin:/usr/bin:/sbin:/bin", TOOLS: tools, SCRIPTS: scripts, DISK: folder, NAME: instance.name },
      ...{ ADDRESS: addressOf(number), GATEWAY, PODS, OWN_PODS: podRangeOf(number), PROXY_KUBECONFIG: kubeconfig },
      IMAGE: instance.image?.split("/").at(-1),
    };
    const args = ["--user", "--net", "--keep-caps", "bash", "-c", POWER_ON];
    const child = spawn("unshare", args, { env, cwd: folder, stdio: ["pipe", log, log, "pipe"] });
    running.set(addressOf(number), { instance, child });
    await once(child.stdio[3]!, "data");
    if (child.killed) return;
    for (const map of ["uid_map", "gid_map"]) writeFileSync(`/proc/${child.pid}/${map}`, `0 ${FIRST_ID} 65536`);
    plugIn(child.pid!, number);
    child.stdin?.end("\n");
  }

  store.on("poweredOn", (instance) => void powerOn(instance));
  store.on("poweredOff", (instance) => {
    for (const [address, machine] of running) {
      if (machine.instance !== instance) continue;
      machine.child.kill("SIGKILL");
      running.delete(address);
    }
  });

  // As Google's does, it tells the machines apart by their addresses, and wants its header.
  const metadata = createServer(({ socket, url = "", headers }, response) => {
    const instance = running.get(socket.remoteAddress ?? "")?.instance;
    const [, key = ""] = /^\/computeMetadata\/v1\/instance\/attributes\/([-\w]+)$/.exec(url) ?? [];
    const value = instance && headers["metadata-flavor"] === "Google" ? metadataOf(instance, key) : undefined;
    response.writeHead(value === undefined ? 404 : 200).end(value);
  });
  await once(metadata.listen(80, GATEWAY), "listening");

  /** The folder that holds a machine's `/etc`, `/var/lib` and `/var/log`. */
  return (name: string) => folders.get(name) ?? "";
}
