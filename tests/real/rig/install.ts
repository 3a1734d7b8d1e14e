/** Unpacks Debian's packages into the toolchain, so that no service starts, and makes the images that pods run. */
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../../support/environment.js";

export const TOOLCHAIN = join(CHECKOUT, ".toolchain");
export const REAL = join(TOOLCHAIN, "real");
export const DEBIAN = join(REAL, "debian");
export const BUSYBOX = join(DEBIAN, "bin/busybox");

const PACKAGES = "containerd runc containernetworking-plugins iptables conntrack busybox-static buildah".split(" ");

/** Answers on port 8080 after `$START` seconds. Like many a server, it stops at once on SIGTERM. */
const SERVE = "trap exit TERM; sleep ${START:-0} & wait $!; httpd -f -p 8080 -h /www & wait";
const IMAGES = { "app:latest": ["/bin/sh", "-c", SERVE], "pause:latest": ["/bin/sleep", "86400"] };

/** Output goes to stderr, as a benchmark's stdout may be JSON. */
export const run = (program: string, args: string[], env?: NodeJS.ProcessEnv) =>
  execFileSync(program, args, { stdio: ["ignore", 2, 2], env: { ...process.env, ...env } });

function unpackDebianPackages() {
  const [lists, archives] = [join(REAL, "lists"), join(REAL, "archives")];
  for (const folder of [lists, archives]) mkdirSync(join(folder, "partial"), { recursive: true });
  const own = [`Dir::State::Lists=${lists}`, `Dir::Cache=${REAL}`, `Dir::Cache::Archives=${archives}`];
  const options = [...own, "Debug::NoLocking=1", "APT::Sandbox::User=root"].flatMap((it) => ["-o", it]);
  run("apt-get", [...options, "-qq", "update"]);
  const flags = ["--download-only", "--reinstall", "--no-install-recommends"];
  run("apt-get", [...options, "-qq", "install", ...flags, ...PACKAGES]);
  for (const file of readdirSync(archives).filter((it) => it.endsWith(".deb")))
    run("dpkg", ["--extract", join(archives, file), DEBIAN]);
  // Debian makes these links when it configures the package.
  for (const family of ["iptables", "ip6tables"])
    for (const suffix of ["", "-save", "-restore"])
      symlinkSync("xtables-nft-multi", join(DEBIAN, "usr/sbin", family + suffix));
}

/** Puts BusyBox into a root file system, under the names of these commands. */
export function addBusyBox(root: string, commands: string[]) {
  cpSync(BUSYBOX, join(root, "bin/busybox"));
  for (const command of commands) symlinkSync("busybox", join(root, "bin", command));
}

/** In the format of `docker save`. */
function writeImages() {
  const [root, archive] = [join(REAL, "app-root"), join(REAL, "app-archive")];
  for (const folder of [join(root, "www"), archive]) mkdirSync(folder, { recursive: true });
  addBusyBox(root, ["sh", "sleep", "httpd"]);
  writeFileSync(join(root, "www/index.html"), "ok\n");
  run("tar", ["--create", "--file", join(archive, "layer.tar"), "--directory", root, "."]);
  const layer = createHash("sha256")
    .update(readFileSync(join(archive, "layer.tar")))
    .digest("hex");
  const manifest = Object.entries(IMAGES).map(([tag, Entrypoint], index) => {
    const architecture = process.arch === "x64" ? "amd64" : process.arch;
    const rootfs = { type: "layers", diff_ids: [`sha256:${layer}`] };
    writeFileSync(
      join(archive, `${index}.json`),
      JSON.stringify({ architecture, os: "linux", config: { Entrypoint }, rootfs }),
    );
    return { Config: `${index}.json`, RepoTags: [tag], Layers: ["layer.tar"] };
  });
  writeFileSync(join(archive, "manifest.json"), JSON.stringify(manifest));
  run("tar", ["--create", "--file", join(REAL, "app.tar"), "--directory", archive, ...readdirSync(archive)]);
}

export function installPrograms() {
  const stamp = join(REAL, "installed.json");
  const wanted = JSON.stringify([PACKAGES, IMAGES]);
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === wanted) return;
  console.error("Unpacking containerd and its companions into .toolchain/real/");
  rmSync(REAL, { recursive: true, force: true });
  unpackDebianPackages();
  writeImages();
  writeFileSync(stamp, wanted);
}
