/** Finds the control plane's programs, and installs them if it can. */
import { execFile } from "node:child_process";
import { accessSync, constants } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { messageOf, UserError } from "../../spec/errors.js";

const NAMES = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"] as const;
export type Programs = Record<(typeof NAMES)[number], string>;

/** The version that the package is tested against. */
const KUBERNETES = "1.34.3";
const PACKAGES = ["etcd", `kubernetes-server=${KUBERNETES}`, `kubernetes-client=${KUBERNETES}`];

function which(name: string, folders: string[]): string | undefined {
  return folders
    .map((folder) => resolve(folder, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}

/** Exists only in a checkout of this package. This file is one folder deeper once compiled. */
const TOOLCHAIN = fileURLToPath(
  new URL(`${import.meta.url.endsWith(".ts") ? "" : "../"}../../../.toolchain/bin`, import.meta.url),
);

export async function findPrograms(env = process.env, toolchains = [TOOLCHAIN]): Promise<Programs> {
  const path = (env.PATH ?? "").split(delimiter).filter(Boolean);
  const cache = join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "pulumi-nodepools", `kubernetes-${KUBERNETES}`);
  const locate = (name: string) => which(name, [...path, ...toolchains, join(cache, "bin")]);
  const missing = () => NAMES.filter((name) => !locate(name));

  const micromamba = missing().length > 0 && which("micromamba", path);
  if (micromamba) await install(micromamba, cache, env);
  if (missing().length > 0) {
    throw new UserError(
      `The sandbox needs ${missing().join(", ")}. Put them on PATH, or install micromamba ` +
        `(https://mamba.readthedocs.io) and try again: it then fetches ${PACKAGES.join(" ")} from conda-forge.`,
    );
  }
  return Object.fromEntries(NAMES.map((name) => [name, locate(name)])) as Programs;
}

async function install(micromamba: string, prefix: string, env: NodeJS.ProcessEnv) {
  console.error(`Installing etcd and Kubernetes ${KUBERNETES} from conda-forge into ${prefix}`);
  const args = ["create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
  try {
    await promisify(execFile)(micromamba, [...args, ...PACKAGES], { env });
  } catch (error) {
    throw new UserError(`Could not install ${NAMES.join(", ")}. Put them on PATH instead.\n${messageOf(error)}`);
  }
}
