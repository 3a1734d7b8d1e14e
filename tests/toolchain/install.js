// Installs the programs of environment.yml into .toolchain/, unless that file is what was last installed.
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const root = join(import.meta.dirname, "../..");
const prefix = join(root, ".toolchain");

function installPrograms() {
  const file = join(root, "environment.yml");
  const stamp = join(prefix, "installed.yml");
  const wanted = readFileSync(file, "utf8");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === wanted) return;

  console.error("Installing etcd, Kubernetes and Pulumi into .toolchain/");
  rmSync(prefix, { recursive: true, force: true });
  const args = ["create", "--yes", "--quiet", "--prefix", prefix, "--file", file];
  const { error, status } = spawnSync(process.env.MAMBA_EXE ?? "micromamba", args, { stdio: ["ignore", 2, 2] });
  if (error) console.error(`Cannot run micromamba (${error.message}). Install it, or set MAMBA_EXE to its path.`);
  if (status !== 0) process.exit(1);
  writeFileSync(stamp, wanted);
}

installPrograms();
// Beside the engine, because it warns about any that it finds on PATH instead.
cpSync(join(import.meta.dirname, "launchers"), join(prefix, "bin"), { recursive: true });
