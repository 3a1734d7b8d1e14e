/** Packs the package and installs it, as a user would. npm needs its registry for this. */
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { Command } from "../support/command.js";
import { CHECKOUT } from "../support/environment.js";
import { temporaryFolder } from "../support/pulumi.js";

const { devDependencies } = JSON.parse(readFileSync(join(CHECKOUT, "package.json"), "utf8"));

export function writeAll(dir: string, files: Record<string, string | object>) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), typeof content === "string" ? content : JSON.stringify(content));
  }
}

export async function tarball(checkout = CHECKOUT) {
  const dir = temporaryFolder();
  const pack = new Command("npm", ["pack", "--ignore-scripts", "--pack-destination", dir], { cwd: checkout });
  return join(dir, (await pack.succeeds()).stdout.trim().split("\n").at(-1) ?? "");
}

const NPM = ["install", "--no-audit", "--no-fund", "--prefer-offline"];
export const PNPM = ["exec", "--yes", "--", "pnpm@10", "add", "--store-dir", "store"];

/** Gives the `node_modules`. */
export async function install(source: string, peers: string[], command = NPM) {
  const dir = temporaryFolder();
  writeAll(dir, { "package.json": { private: true } });
  // A git install needs scripts, to build. That of @pulumi/kubernetes would have `pulumi` download a plugin.
  const idle = temporaryFolder();
  writeFileSync(join(idle, "pulumi"), "#!/bin/sh\n", { mode: 0o755 });
  const env = { ...process.env, PATH: [idle, process.env.PATH].join(delimiter) };
  const others = ["@pulumi/pulumi", "@pulumi/policy", "@types/node", "typescript", "tsx", ...peers];
  const packages = [source, ...others.map((name) => `${name}@${devDependencies[name]}`)];
  await new Command("npm", [...command, ...packages], {
    cwd: dir,
    env,
  }).succeeds();
  return join(dir, "node_modules");
}
