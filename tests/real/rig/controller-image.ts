/** Builds the repository's Dockerfile with buildah. No registry is asked: the base image is made from this computer's Node.js. */
import { execFileSync } from "node:child_process";
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  globSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { CHECKOUT } from "../../support/environment.js";
import { addBusyBox, DEBIAN, REAL, run } from "./install.js";

export const CONTROLLER_IMAGE = "localhost/nodepools:test";
const ARCHIVE = join(REAL, "controller.tar");
const CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt";

/** Node.js, npm and a shell, where the official image has them. */
function writeBaseFiles(root: string) {
  const node = realpathSync(process.execPath);
  const copy = (file: string, to = file) => cpSync(file, join(root, to), { dereference: true });
  const linked = execFileSync("ldd", [node], { encoding: "utf8" });
  // The loader keeps its path, and finds the libraries in /lib wherever this computer has them.
  for (const library of linked.match(/(?<==> )\S+/g) ?? []) copy(library, join("lib", basename(library)));
  for (const file of [...(linked.match(/(?<=^\s+)\/\S+/gm) ?? []), CERTIFICATES]) copy(file);
  copy(node, "usr/local/bin/node");
  cpSync(join(dirname(node), "../lib/node_modules/npm"), join(root, "usr/local/lib/node_modules/npm"), {
    recursive: true,
  });
  symlinkSync("../lib/node_modules/npm/bin/npm-cli.js", join(root, "usr/local/bin/npm"));
  addBusyBox(root, ["sh", "ln", "chmod"]);
  for (const folder of ["usr/bin", "tmp", "root"]) mkdirSync(join(root, folder), { recursive: true });
  symlinkSync("/bin/busybox", join(root, "usr/bin/env"));
}

export function buildControllerImage() {
  const dir = mkdtempSync(join(tmpdir(), "nodepools-image-"));
  const libraries = globSync(join(DEBIAN, "{usr/lib,lib}/*-linux-gnu"));
  const policy = ["--signature-policy", join(DEBIAN, "etc/containers/policy.json")];
  const storage = ["--root", join(dir, "storage"), "--runroot", join(dir, "run"), "--storage-driver", "overlay"];
  // buildah starts itself again with no environment, so it finds its libraries through a cache that only it sees.
  const withLibraries = 'mount --bind "$TMPDIR/ld.so.cache" /etc/ld.so.cache && exec "$@"';
  const launcher = ["--mount", "--propagation", "private", "sh", "-c", withLibraries, "sh"];
  const buildah = (...args: string[]) =>
    run("unshare", [...launcher, join(DEBIAN, "usr/bin/buildah"), ...storage, ...args], { TMPDIR: dir });
  const build = (tag: string, context: string) =>
    buildah("build", ...policy, "--quiet", "--pull-never", "--isolation", "chroot", "--tag", tag, context);
  try {
    run("ldconfig", ["-X", "-i", "-C", join(dir, "ld.so.cache"), ...libraries]);
    const registry = execFileSync("npm", ["config", "get", "registry"], { encoding: "utf8" }).trim();
    const environment = `PATH=/usr/local/bin:/usr/bin:/bin NODE_EXTRA_CA_CERTS=${CERTIFICATES} npm_config_registry=${registry}`;
    writeBaseFiles(join(dir, "base/root"));
    writeFileSync(join(dir, "base/Dockerfile"), `FROM scratch\nCOPY root /\nENV ${environment}\n`);
    const [, base = ""] = /^FROM (\S+)/m.exec(readFileSync(join(CHECKOUT, "Dockerfile"), "utf8")) ?? [];
    build(base, join(dir, "base"));
    build(CONTROLLER_IMAGE, CHECKOUT);
    rmSync(ARCHIVE, { force: true });
    buildah("push", ...policy, "--quiet", CONTROLLER_IMAGE, `docker-archive:${ARCHIVE}:${CONTROLLER_IMAGE}`);
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
