/** The package as users get it. npm needs its registry here, and the git URL gives the last commit. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { assertServing } from "../e2e/checks.js";
import { Command } from "../support/command.js";
import { CHECKOUT } from "../support/environment.js";
import { pulumiProject, STOCK_COMPILER_OPTIONS } from "../support/pulumi.js";
import { testSandbox } from "../support/sandbox.js";
import { NEW, OLD } from "../support/stack.js";
import { install, PNPM, tarball, writeAll } from "./install.js";

const read = (file: string) => readFileSync(join(CHECKOUT, file), "utf8");
const { exports } = JSON.parse(read("package.json"));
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
