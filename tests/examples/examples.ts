/** Each example, run as its opening comment says. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { assertServing } from "../e2e/checks.js";
import { defer } from "../support/cleanup.js";
import { Command } from "../support/command.js";
import { CHECKOUT, pulumiEnvironment } from "../support/environment.js";
import { pulumiProject, temporaryFolder } from "../support/pulumi.js";
import { testSandbox } from "../support/sandbox.js";
import { NEW } from "../support/stack.js";
import { mockedExample } from "./mocked.js";

const UPGRADE = ["--config", `version=${NEW}`];

const isSource = (path: string) => !/Pulumi\..+\.yaml$|\.sandbox$/.test(path);

/** Creates the example's stack from a copy, once the policies have passed its preview. */
async function example(name: string, ...config: string[]) {
  const sandbox = await testSandbox();
  const project = await pulumiProject({ name, env: sandbox.env });
  cpSync(join(CHECKOUT, "examples", name), project.dir, {
    recursive: true,
    filter: isSource,
  });
  const { output } = await project.preview("--policy-pack", join(CHECKOUT, "policies"), ...config);
  assert.match(output, /nodepools@v/);
  assert.doesNotMatch(output, /\[(advisory|mandatory)\]/);
  return { ...project, sandbox };
}

const covered = new Set<string>();
function itsExample(name: string, does: string, test: (name: string) => Promise<void>) {
  covered.add(name);
  it(`${name} ${does}`, () => test(name));
}

describe("the example", () => {
  itsExample("tutorial", "runs as its page says, and only its first check fails", async (name) => {
    const root = temporaryFolder();
    const dir = join(root, "examples", name);
    cpSync(join(CHECKOUT, "examples", name), dir, { recursive: true, filter: isSource });
    // The program's imports find the package as they do in a checkout.
    for (const entry of ["package.json", "dist", "node_modules", ".toolchain"])
      symlinkSync(join(CHECKOUT, entry), join(root, entry));
    // Otherwise `npx` would install the copy into its cache.
    const bin = join(root, "examples/node_modules/.bin");
    mkdirSync(bin, { recursive: true });
    symlinkSync(join(CHECKOUT, "dist/sdk/cli/main.js"), join(bin, "nodepools"));
    chmodSync(join(bin, "nodepools"), 0o755);
    const env = { ...pulumiEnvironment(join(root, ".pulumi")), HOME: root, npm_config_offline: "true" };
    defer(() => new Command("npx", ["nodepools", "sandbox", "down"], { cwd: dir, env }).ended);
    const page = readFileSync(join(CHECKOUT, "docs/tutorial.md"), "utf8");
    const blocks = [...page.matchAll(/^```sh\n(.*?)^```/gms)].map(([, block]) => block);
    const script = [
      `trap 'echo "FAILED: $BASH_COMMAND"; [[ $BASH_COMMAND == *check* ]] || exit 1' ERR`,
      ...blocks,
    ].join("\n");
    const { output } = await new Command("bash", ["-c", script], { cwd: root, env }).succeeds();
    assert.deepEqual(
      output.match(/^FAILED: .*/gm),
      ["FAILED: npx nodepools check -l cloud.google.com/gke-nodepool=legacy"],
      output,
    );
    assert.match(
      output,
      /can never open.*none is replaced.*replaces 3 nodes.*Finished the rollout.*handed back.*v1\.34\.1/s,
    );
  });

  itsExample("surge", "creates five nodes and upgrades them", async (name) => {
    const { up, sandbox } = await example(name);
    await up();
    await up(...UPGRADE);
    await assertServing(sandbox, 5, NEW);
  });

  itsExample("blue-green", "rolls back when its gate fails", async (name) => {
    let status = 200;
    const server = createServer((_, reply) => reply.writeHead(status).end()).listen(0, "127.0.0.1");
    defer(() => server.close().closeAllConnections());
    await once(server, "listening");
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
    const { up, startUp, sandbox } = await example(name, "--config", `healthUrl=${url}`);
    await up();
    const blue = await assertServing(sandbox, 2, "1.33.5");
    const upgrade = startUp(...UPGRADE);
    await upgrade.line(/Creating shop-/);
    status = 500;
    await upgrade.fails();
    assert.deepEqual(await assertServing(sandbox, 2, "1.33.5"), blue);
  });

  itsExample("batch", "returns from an upgrade without waiting three days", async (name) => {
    const { up, outputs } = await example(name);
    await up();
    await up(...UPGRADE);
    assert.match((await outputs<{ phase: string }>()).phase, /^(WaitingToDrain|Ready)$/);
  });

  itsExample("spot-fallback", "takes each rule in turn as Spot sells out", async (name) => {
    const { up, sandbox } = await example(name);
    for (const family of ["n2", "n2d"]) await sandbox.stock(family, 1, { spot: true });
    await up();
    const machines = (await sandbox.machines()).map(({ machineType, spot }) => `${machineType} ${spot}`);
    assert.deepEqual(machines.sort(), ["n2-standard-4 false", "n2-standard-4 true", "n2d-standard-4 true"]);
  });

  itsExample("gpu-reservation", "upgrades within a full reservation", async (name) => {
    const { up, sandbox, dir, env } = await example(name);
    sandbox.spoil();
    await new Command(process.execPath, ["--import", "tsx", "reserve.ts"], { cwd: dir, env }).succeeds();
    await up();
    await up(...UPGRADE);
    await assertServing(sandbox, 2, NEW);
    assert.ok((await sandbox.machines()).every(({ reservation }) => reservation === "inference"));
  });

  itsExample("recycling", "has the controller replace a node, and can install it", async (name) => {
    const { up, nodepools, sandbox } = await example(name);
    await up();
    const [node = ""] = await assertServing(sandbox, 2, NEW);
    await nodepools("recycle", node).succeeds();
    await nodepools("run", "--once").succeeds();
    assert.ok(!(await assertServing(sandbox, 2, NEW)).includes(node));
    (await mockedExample(name, { image: "nodepools:test" }, sandbox.env)).find(":Deployment");
  });

  itsExample("hooks", "runs a Job before each of its three drains", async (name) => {
    const { up, dir, env, sandbox } = await example(name);
    const kubectl = (...args: string[]) =>
      new Command("kubectl", ["--cache-dir", join(dir, ".kube"), ...args], { cwd: dir, env }).succeeds();
    await up();
    await kubectl("apply", "--validate=false", "-f", "quorum.yaml");
    defer(() => kubectl("delete", "-f", "quorum.yaml"));
    await up(...UPGRADE);
    await assertServing(sandbox, 3, NEW);
    assert.equal((await kubectl("get", "jobs", "-o", "jsonpath={.items[*].status.succeeded}")).stdout, "1 1 1");
  });

  itsExample("kubeadm-gce", "passes the policies under mocks", async (name) => {
    const { find } = await mockedExample(name, { project: "my-project", kubeconfig: "unused" });
    assert.ok(find("nodepools:NodePool").inputs.nodeConfig.instanceTemplate);
  });

  itsExample("gke", "passes the policies under mocks", async (name) => {
    const { find } = await mockedExample(name, { project: "my-project", cluster: "main", kubeconfig: "unused" });
    assert.deepEqual(find("v1:ComputeClass").inputs.spec.priorities, [
      { nodepools: ["web-spot"] },
      { nodepools: ["web-standard"] },
    ]);
  });

  it("of every Pulumi project is tested here", () => {
    const files = readdirSync(join(CHECKOUT, "examples"), { recursive: true, encoding: "utf8" });
    const projects = files.flatMap((file) => /^([^/]+)\/Pulumi\.yaml$/.exec(file)?.[1] ?? []);
    assert.deepEqual(projects.sort(), [...covered].sort());
  });
});
