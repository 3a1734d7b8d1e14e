import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import type { CoreV1Event, V1Job } from "@kubernetes/client-node";
import type { KubeObject } from "../../sdk/kubernetes/client.js";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import type { PoolStatus } from "../../sdk/runtime/pool/resource.js";
import { HOUR } from "../../sdk/spec/duration.js";
import { defer } from "../support/cleanup.js";
import { controllerAccount } from "../support/controller.js";
import { CHECKOUT } from "../support/environment.js";
import { ownSandbox, type TestSandbox, testSandbox } from "../support/sandbox.js";
import type { Posted } from "../support/service.js";
import { machineNames, NEW, pool, poolStack } from "../support/stack.js";
import { watchUntil } from "../support/waiting.js";
import { podTemplate, workloads } from "../support/workloads.js";

const namespace = "default";

async function receiver() {
  const posts: Posted[] = [];
  const answer = { status: 200 };
  const server = createServer(async (request, response) => {
    posts.push({ ...((await json(request)) as Posted), key: String(request.headers["x-key"]) });
    response.writeHead(answer.status).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  defer(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/private-path`;
  return { posts, answer, http: { url, headers: { "x-key": "private-key" } } };
}

const untilPools = (box: TestSandbox, check: (statuses: (PoolStatus | undefined)[]) => unknown) =>
  watchUntil(box.client, pathOf("nodepools"), {}, (pools: (KubeObject & { status?: PoolStatus })[]) =>
    check(pools.map(({ status }) => status)),
  );

describe("a pool in production", () => {
  it("runs a Job and a post for each node, tells of the rollout, and keeps the addresses secret", async () => {
    // Its Jobs and CronJob would outlast the test.
    const box = await ownSandbox();
    defer(box.down);
    const stack = await poolStack(box);
    const { posts, http } = await receiver();
    const annotations = { "sandbox.nodepools.internal/run-time": "1s" };
    const template = podTemplate("step", { annotations, spec: { restartPolicy: "Never" } });
    const spec = { schedule: "0 0 1 1 *", suspend: true, jobTemplate: { spec: { template } } };
    await box.client.post(pathOf("cronjobs", { namespace }), { metadata: { name: "step" }, spec });
    const settings = { hooks: { beforeDrain: [{ cronJob: "default/step" }], afterDrain: [{ http }] }, notify: http };
    stack.declare(pool("web", settings));
    await stack.up();
    await workloads(box.client).deploy("app", { replicas: 2, budget: { maxUnavailable: 1 } });
    const old = await machineNames(box);
    stack.declare(pool("web", { ...settings, version: NEW }));
    const { output } = await stack.up();

    const jobs = await box.client.list<V1Job>(pathOf("jobs", { namespace }));
    const nodeOf = ({ spec }: V1Job) =>
      spec?.template.spec?.containers[0]?.env?.find(({ name }) => name === "NODE_NAME");
    assert.deepEqual(
      jobs.map((job) => [nodeOf(job)?.value, job.status?.succeeded]).sort(),
      old.map((it) => [it, 1]),
    );
    assert.deepEqual(
      posts.map(({ hook, event }) => hook ?? event),
      ["started", "afterDrain", "afterDrain", "finished"],
    );
    assert.ok(posts.every(({ key }) => key === "private-key"));
    const shown = [output, await stack.export(), await stack.kubectl("get", "pnp", "-o", "json")];
    assert.doesNotMatch(shown.join(), /private-(path|key)/);
    const events = await box.client.list<CoreV1Event>(pathOf("events", { namespace }));
    const ours = events.filter(({ source }) => source?.component === "nodepools");
    assert.deepEqual(
      new Set(ours.map(({ involvedObject }) => involvedObject.kind)),
      new Set(["NodePool", "Node", "Pod"]),
    );
  });

  it("rolls three detached pools in the order of dependsOn, under a controller that is killed in between", async () => {
    const box = await testSandbox();
    const stack = await poolStack(box);
    const upgradeSettings = { strategy: "BLUE_GREEN", blueGreenSettings: { nodePoolSoakDuration: "5s" } };
    const names = ["system", "data", "web"];
    const program = (changes: object) =>
      names.map((name, at) =>
        pool(name, { nodeCount: 1, detach: true, upgradeSettings, ...changes })
          .replace("export const", "const")
          .replace("outputsOf(", "(")
          .replace(/ \}\)\);$/, ` }, { dependsOn: [${names[at - 1] ?? ""}] }));`),
      );
    stack.declare(...program({}));
    await stack.up();
    const earlier = (await box.history()).length;
    stack.declare(...program({ version: NEW }));
    await stack.up();

    const account = await controllerAccount(box, stack);
    const first = await account.start();
    await first.line(/data .*Creating/);
    await first.kill();
    await account.start();
    await untilPools(box, (all) => all.every((it) => it?.state === "settled" && it.version === NEW));
    const order = (await box.history()).slice(earlier).map(({ type, name }) => `${type} ${name.split("-")[0]}`);
    assert.deepEqual(
      order,
      names.flatMap((name) => [`created ${name}`, `deleted ${name}`]),
    );

    stack.declare(pool("system", { after: ["data"] }), pool("data", { after: ["system"] }));
    assert.match((await stack.start("preview").fails()).output, /wait for each other: data, system, data/);
  });

  it("answers to the commands of the incident page", async () => {
    const box = await testSandbox();
    const stack = await poolStack(box);
    const page = readFileSync(join(CHECKOUT, "docs/incidents.md"), "utf8");
    /** The page's command that starts so, with our names in it. */
    const row = (start: string, node = "") => {
      const [, line = ""] = new RegExp(`\`nodepools (${start}[^\`]*)\``).exec(page) ?? assert.fail(start);
      return stack.nodepools(
        ...line.replace("POOL", "web").replace("NODE", node).replace("WHY", "debugging").split(" "),
      );
    };
    stack.declare(pool("web"));
    await stack.up();
    const [held = ""] = await machineNames(box);
    await row("hold", held).succeeds();
    const startTime = new Date(Date.now() + 12 * HOUR).toISOString().slice(11, 16);
    stack.declare(pool("web", { version: NEW, detach: true, maintenanceWindows: [{ startTime, duration: "1h" }] }));
    await stack.up();
    await row("status").succeeds();

    assert.match((await row("resume POOL --now").fails()).output, /Replaced 1 of 2/);
    const status = await row("status").fails();
    assert.deepEqual([status.code, status.stdout.includes(`${held} is held by admin: "debugging"`)], [2, true]);
    await row("unhold", held).succeeds();
    await row("force", held).succeeds();
    await row("run --once").succeeds();
    assert.ok(!(await machineNames(box)).includes(held));
    const { stdout } = await row("history").succeeds();
    assert.match(
      stdout,
      /admin +hold .*"debugging".*admin +resume --now.*Needs a person.*admin +force .*Finished the rollout/s,
    );

    const { answer, http } = await receiver();
    answer.status = 503;
    stack.declare(pool("web", { version: NEW, nodeCount: 1, hooks: { beforeDrain: [{ http, timeout: "1s" }] } }));
    assert.match((await stack.start("up", "--yes", "--skip-preview").fails()).output, /hook beforeDrain.* has failed/);
    answer.status = 200;
    await row("resume POOL").succeeds();
    assert.equal((await machineNames(box)).length, 1);
  });
});
