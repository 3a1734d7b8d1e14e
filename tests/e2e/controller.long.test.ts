import assert from "node:assert/strict";
import { controllerAccount } from "../support/controller.js";
import { untilReplaced } from "../support/recycling.js";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, NEW, pool, poolStack } from "../support/stack.js";
import { eventually } from "../support/waiting.js";
import { startWatcher } from "../support/watcher.js";
import { workloads } from "../support/workloads.js";
import { assertRefused, nodesOf } from "./checks.js";

const RECYCLE = "k8s.avisi.cloud/node-recycle-requested";

async function twoPools() {
  const sandbox = await testSandbox();
  const stack = await poolStack(sandbox);
  stack.declare(pool("web"), pool("db", { nodeCount: 1 }));
  await stack.up();
  await sandbox.client.post("/api/v1/nodes", { metadata: { name: "foreign" } });
  const [db, ...web] = (await machineNames(sandbox)) as [string, string, string];
  return { sandbox, stack, db, web };
}

describe("the controller", () => {
  it("serves annotations with the component's rights, outlasts the API server and its token, and hands over", async () => {
    const { sandbox, stack, db, web } = await twoPools();
    await workloads(sandbox.client).deploy("app", { replicas: 3, budget: { maxUnavailable: 1 } });
    const account = await controllerAccount(sandbox, stack);
    const leader = await account.start();
    const { runner } = JSON.parse(await leader.line(/"Leading".*\}/));

    /** Exactly these machines are replaced, with one extra at a time. Gives the pools in the order of their turns. */
    async function recycles(expected: string[], ...selection: string[]) {
      const [before, earlier] = [await machineNames(sandbox), (await sandbox.history()).length];
      const watcher = await startWatcher(sandbox);
      await stack.kubectl("annotate", ...selection, `${RECYCLE}=true`);
      await untilReplaced(sandbox, expected);
      const { machines, usableNodes, fewestReady } = await watcher.stop();
      assert.deepEqual([machines, usableNodes.fewest], [{ fewest: 3, most: 4 }, 3]);
      assert.ok((fewestReady.app ?? 0) >= 2);
      const deleted = (await sandbox.history()).slice(earlier).filter(({ type }) => type === "deleted");
      assert.deepEqual(
        deleted.map(({ name }) => name).sort(),
        before.filter((name) => expected.includes(name)),
      );
      return deleted.map(({ name }) => name.split("-")[0]).join();
    }
    await recycles([db], `node/${db}`);
    await recycles(web, "node", "-l", "k8s.avisi.cloud/node-pool=web");
    // Before the watcher starts, as it takes every change of a node for a runner's.
    await stack.kubectl("annotate", "node/foreign", `${RECYCLE}=true`);
    assert.match(
      await recycles(await machineNames(sandbox), "node", "--all", "--overwrite"),
      /^(db,web,web|web,web,db)$/,
    );
    const foreign = (await nodesOf(sandbox)).find(({ metadata }) => metadata?.name === "foreign");
    assert.deepEqual([foreign?.metadata?.annotations?.[RECYCLE], foreign?.spec?.unschedulable], ["true", undefined]);

    assert.deepEqual(await leader.get("/healthz"), { code: 200, text: "ok\n" });
    assert.deepEqual(await leader.get("/readyz"), { code: 200, text: "ok\n" });
    assert.equal((await leader.get("/other")).code, 404);
    const { text: metrics } = await leader.get("/metrics");
    assert.match(metrics, /^nodepools_leader 1$/m);
    assert.match(metrics, /^nodepools_phase\{pool="web",phase="Ready"\} 1$/m);
    assert.match(metrics, /^nodepools_blocked_drains\{pool="web"\} 0$/m);
    assert.match(metrics, /^nodepools_reaction_seconds_count [1-9]/m);

    // It holds three leases. The first round of renewals outlasts the last recycle's events, and the second is idle.
    async function roundOfRenewals() {
      const earlier = (await account.requests()).length;
      return eventually(async () => {
        const requests = (await account.requests()).slice(earlier).map(({ verb, resource }) => `${verb} ${resource}`);
        return requests.filter((it) => it === "patch leases").length >= 3 && requests;
      });
    }
    await roundOfRenewals();
    assert.deepEqual(
      (await roundOfRenewals()).filter((it) => !/^(patch leases|watch )/.test(it)),
      [],
    );
    assert.deepEqual(
      (await account.requests()).filter(({ code }) => code === 403),
      [],
    );

    // The restart also empties the server's cache of valid tokens.
    await account.replaceToken();
    await sandbox.restartApiServer();
    await eventually(async () => (await leader.get("/readyz")).code === 200);
    stack.declare(pool("web"), pool("db", { nodeCount: 1, version: NEW }));
    assert.match((await stack.up()).output, /db: Following controller@/);

    const standby = await account.start();
    await standby.line(/"Standing by"/);
    assert.match((await standby.get("/metrics")).text, /^nodepools_leader 0$/m);
    const { code, output } = await leader.kill("SIGTERM");
    assert.equal(code, 0);
    assert.ok(!(await stack.kubectl("get", "leases", "-n", "nodepools-system")).includes(runner));
    const lines = output
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    assert.ok(
      lines.every(({ time, level, message }) => Date.parse(time) && level !== "error" && message),
      output,
    );
    assert.ok(lines.some((line) => line.pool === "db" && line.message.includes(db)));
    const [last = ""] = await machineNames(sandbox);
    await standby.line(/"Leading"/);
    await recycles([last], `node/${last}`);
  });

  it("is not needed: `pulumi up` and `run --once` serve a request too, and `status` says who goes next", async () => {
    const { sandbox, stack, db, web } = await twoPools();
    await assertRefused(stack.nodepools("recycle", db, "foreign", "typo"), /foreign is not.*no node typo.*No node was/);
    assert.match((await stack.nodepools("recycle", `node/${db}`).succeeds()).stdout, /No runner is present/);
    assert.match((await stack.preview()).output, /db: A node is waiting to be recycled[^]*1 to update/);
    await stack.up();
    assert.ok(!(await machineNames(sandbox)).includes(db));

    for (const name of web) {
      const mark = "k8s.avisi.cloud/node-delete-requested";
      await stack.kubectl("annotate", `node/${name}`, `${mark}=true`);
      const { stdout } = await stack.nodepools("status", "web").succeeds();
      assert.match(stdout, new RegExp(`^NODE .*\n${name} `, "m"));
      await stack.kubectl("annotate", `node/${name}`, `${mark}-`);
    }

    const before = await machineNames(sandbox);
    await stack.kubectl("annotate", "node", "--all", `${RECYCLE}=true`);
    assert.match((await stack.nodepools("run", "--once").succeeds()).stdout, /^web: Ready$/m);
    assert.deepEqual(
      (await machineNames(sandbox)).map((name) => before.includes(name)),
      [false, false, false],
    );

    await assertRefused(stack.nodepools("run", "--once", "--listen", "9090"), /--listen must be HOST:PORT/);
    const { output } = await stack.nodepools("run", "--context", "typo").fails();
    assert.match(JSON.parse(output).message, /no context "typo"/);
  });
});
