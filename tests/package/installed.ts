/** The package as users get it. npm needs its registry here, and the git URL gives the last commit. */
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { assertServing } from "../e2e/checks.js";
import { Command } from "../support/command.js";
import { CHECKOUT } from "../support/environment.js";
import { pulumiProject, STOCK_COMPILER_OPTIONS, temporaryFolder } from "../support/pulumi.js";
import { testSandbox } from "../support/sandbox.js";
import { NEW, OLD } from "../support/stack.js";

const read = (file: string) => readFileSync(join(CHECKOUT, file), "utf8");
const { exports, devDependencies } = JSON.parse(read("package.json"));
const ENTRIES = Object.keys(exports)
  .filter((entry) => !["./hooks", "./package.json"].includes(entry))
  .map((entry) => `pulumi-nodepools${entry.slice(1)}`);

/** The README's first program at a version, without the half minute that each node must stay healthy. */
function readmeProgram(version: string) {
  const [, program = ""] = /^```ts\n(.*?)^```/ms.exec(read("README.md")) ?? [];
  const field = /version: "[^"]+",/;
  assert.match(program, field);
  return program.replace(field, `version: "${version}", health: { stableFor: "0s" },`);
}

function writeAll(dir: string, files: Record<string, string | object>) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), typeof content === "string" ? content : JSON.stringify(content));
  }
}

async function tarball() {
  const dir = temporaryFolder();
  const pack = new Command("npm", ["pack", "--ignore-scripts", "--pack-destination", dir], { cwd: CHECKOUT });
  return join(dir, (await pack.succeeds()).stdout.trim().split("\n").at(-1) ?? "");
}

const NPM = ["install", "--no-audit", "--no-fund", "--prefer-offline"];
const PNPM = ["exec", "--yes", "--", "pnpm@10", "add", "--store-dir", "store"];

/** Gives the `node_modules`. */
async function install(source: string, peers: string[], command = NPM) {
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

const STYLES = [
  { type: "commonjs", options: {}, compilerOptions: STOCK_COMPILER_OPTIONS },
  {
    type: "module",
    options: { typescript: false, nodeargs: "--import tsx" },
    compilerOptions: { ...STOCK_COMPILER_OPTIONS, module: "nodenext", moduleResolution: "nodenext" },
  },
];

/** Unused imports would be dropped. */
const ALL_ENTRIES = ENTRIES.map(
  (entry, at) => `import * as e${at} from "${entry}";\nconsole.log(Object.keys(e${at}));`,
);

async function assertUsable(modules: string) {
  const sandbox = await testSandbox();
  for (const { type, options, compilerOptions } of STYLES) {
    const project = await pulumiProject({ typescript: true, env: sandbox.env, modules });
    const node = (...args: string[]) => new Command(process.execPath, args, { cwd: project.dir }).succeeds();
    const pack = type === "module" ? "index.js" : "index.ts";
    writeAll(project.dir, {
      "Pulumi.yaml": { name: "test", runtime: { name: "nodejs", options } },
      "package.json": { type, main: "index.ts" },
      "tsconfig.json": { compilerOptions: { ...compilerOptions, outDir: "bin" }, files: ["index.ts", "entries.ts"] },
      "entries.ts": ALL_ENTRIES.join("\n"),
      "index.ts": readmeProgram(OLD),
      "pack/PulumiPolicy.yaml": { runtime: { name: "nodejs", options: { typescript: type !== "module" } } },
      "pack/package.json": { name: "pack", version: "1.0.0", type, main: pack },
      "pack/tsconfig.json": { compilerOptions },
      [`pack/${pack}`]: `import { nodePoolPolicies } from "pulumi-nodepools/policies"; nodePoolPolicies();`,
    });
    await Promise.all([node("node_modules/typescript/bin/tsc").then(() => node("bin/entries.js")), project.up()]);
    await assertServing(sandbox, 5, OLD);

    project.write(readmeProgram(NEW));
    assert.match((await project.up("--policy-pack", "pack")).output, /nodepools@v1\.0\.0/);
    await assertServing(sandbox, 5, NEW);
    const status = new Command(join(modules, ".bin/nodepools"), ["status", "web", "--json"], { env: project.env });
    assert.equal(JSON.parse((await status.succeeds()).stdout).phase, "Ready");
    await project.destroy();
  }
}

describe("the installed package, in a CommonJS TypeScript project and in an ESM one", function () {
  this.timeout("10m");

  it("loads every entry point, runs the README's program and loads the policy pack, from a tarball", async () => {
    await assertUsable(await install(await tarball(), ["@pulumi/gcp", "@pulumi/kubernetes"]));
  });

  it("does the same under pnpm", async () => {
    await assertUsable(await install(await tarball(), [], PNPM));
  });

  it("does the same from a git URL, with neither the Google nor the Kubernetes package", async () => {
    await assertUsable(await install(`git+${pathToFileURL(CHECKOUT)}`, []));
  });
});
