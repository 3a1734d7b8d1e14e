/**
 * `tsx tests/real/enter.ts [--controller-image] -- COMMAND` installs what real nodes need, and runs the command in
 * namespaces of its own. Its network has no way out, and every process that it starts ends with it.
 */
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { buildControllerImage } from "./rig/controller-image.js";
import { installPrograms } from "./rig/install.js";

const { values, positionals } = parseArgs({
  options: { "controller-image": { type: "boolean" } },
  allowPositionals: true,
});
if (process.getuid?.() !== 0) throw new Error("Real nodes need root, to give each machine a range of user IDs");

installPrograms();
if (values["controller-image"]) buildControllerImage();
const dir = mkdtempSync(join(tmpdir(), "nodepools-real-"));
// Ctrl-C reaches the command too. This process stays to remove the folder.
process.on("SIGINT", () => {});
const namespaces = ["--net", "--pid", "--fork", "--kill-child", "--mount-proc"];
const env = { ...process.env, NODEPOOLS_RIG: dir };
const { status } = spawnSync("unshare", [...namespaces, ...positionals], { env, stdio: "inherit" });
if (process.env.KEEP_RIG) console.error(`The machines' files and logs are in ${dir}`);
else rmSync(dir, { recursive: true, force: true });
process.exitCode = status ?? 1;
