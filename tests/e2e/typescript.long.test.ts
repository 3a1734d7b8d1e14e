import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "../support/command.js";
import { CHECKOUT } from "../support/environment.js";
import { pulumiProject, STOCK_COMPILER_OPTIONS as compilerOptions } from "../support/pulumi.js";
import { testSandbox } from "../support/sandbox.js";
import { OLD } from "../support/stack.js";
import { assertServing } from "./checks.js";

const PROGRAM = `
  import * as pulumi from "@pulumi/pulumi";
  import { NodePool, type NodePoolArgs } from "pulumi-nodepools";
  import { sandbox } from "pulumi-nodepools/sandbox";

  const plain: NodePoolArgs = {
    ...sandbox(),
    nodeLocations: ["us-central1-a"],
    nodeCount: 1,
    version: "${OLD}",
    nodeConfig: { machineType: "n2-standard-4", taints: [{ key: "a", effect: "NO_SCHEDULE" }] },
    upgradeSettings: { strategy: "SURGE", maxSurge: 2 },
    drain: { timeout: "1.5h", onTimeout: "pause" },
  };
  const web = new NodePool("web", {
    ...plain,
    cloud: { ...sandbox().cloud, project: pulumi.output(sandbox().cloud.project) },
    nodeLocations: [pulumi.output("us-central1-a")],
    nodeCount: pulumi.output(1),
    version: Promise.resolve("${OLD}"),
    nodeConfig: {
      machineType: pulumi.output("n2-standard-4"),
      spot: pulumi.output(1).apply((it) => it > 1),
      labels: { team: pulumi.output("shop") },
      taints: [{ key: pulumi.output("a"), effect: "NO_SCHEDULE" }],
    },
    fallback: pulumi.output([{ machineFamily: "n2d" }]),
    upgradeSettings: pulumi.output({ maxSurge: 2 }),
    health: { stableFor: "0s" },
  });
  export const nodes: pulumi.Output<string[]> = web.nodes;

  const mistakes: NodePoolArgs[] = [
    // @ts-expect-error
    { ...plain, nodeCount: pulumi.output("5") },
    { ...plain, drain: { timeout: String("1h") } },
    // @ts-expect-error
    { ...plain, nodeConfig: { machineType: "n2-standard-4", diskSize: 10 } },
  ];
`;

interface State {
  deployment: { resources: { outputs?: { __provider?: string | { plaintext: string } } }[] };
}

describe("a stock CommonJS TypeScript program", () => {
  it("type-checks with plain values and outputs, runs, and stores a provider that only names the package", async () => {
    const sandbox = await testSandbox();
    const project = await pulumiProject({ typescript: true, env: sandbox.env });
    project.write(PROGRAM);
    writeFileSync(join(project.dir, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["index.ts"] }));
    const tsc = ["node_modules/typescript/bin/tsc", "--noEmit"];
    await Promise.all([new Command(process.execPath, tsc, { cwd: project.dir }).succeeds(), project.up()]);
    await assertServing(sandbox, 1, OLD);

    const state = JSON.parse((await project.start("stack", "export", "--show-secrets").succeeds()).stdout) as State;
    const provider = JSON.stringify(state.deployment.resources.at(-1)?.outputs?.__provider);
    assert.match(provider, /pulumi-nodepools\/hooks/);
    assert.ok(provider.length < 5000 && !provider.includes(CHECKOUT) && !provider.includes("require("), provider);
  });
});
