import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pulumiProject } from "../support/pulumi.js";

const program = (create: string) => `
  import * as pulumi from "@pulumi/pulumi";
  class Thing extends pulumi.dynamic.Resource {}
  export const id = new Thing({ async create() { ${create} } }, "thing", {}).id;
`;

describe("the Pulumi that the tests drive", () => {
  it("runs a TypeScript program with its configuration and a dynamic provider", async () => {
    const project = await pulumiProject({ typescript: true });
    project.write(`${program('return { id: "made" };')} export const size = new pulumi.Config().get("size");`);
    await project.up("--config", "size=5");
    assert.deepEqual(await project.outputs(), { id: "made", size: "5" });
    await project.destroy();
  });

  it("starts a policy pack", async () => {
    const project = await pulumiProject();
    project.write(program('return { id: "made" };'));
    const pack = join(project.dir, "pack");
    mkdirSync(pack);
    writeFileSync(join(pack, "PulumiPolicy.yaml"), "runtime: nodejs\n");
    writeFileSync(join(pack, "package.json"), '{ "name": "pack", "version": "1.0.0" }');
    writeFileSync(join(pack, "index.js"), 'throw new Error("the pack was loaded");');
    const { output } = await project.start("preview", "--policy-pack", pack).fails();
    assert.match(output, /the pack was loaded/);
  });

  it("ends a provider's stdin when it is killed, and frees the stack with cancel", async () => {
    const project = await pulumiProject();
    project.write(
      program(`
        process.stdin.on("end", () => process.exit()).resume();
        console.log("the hook has begun");
        await new Promise(() => {});
      `),
    );
    const up = project.startUp();
    await up.line(/the hook has begun/);
    await up.kill();
    await up.orphansEnd();
    await project.cancel();
    project.write(program('return { id: "made" };'));
    await project.up();
  });
});
