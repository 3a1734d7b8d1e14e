import assert from "node:assert/strict";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, OLD, pool, poolStack, secret, ZONES } from "../support/stack.js";
import { startWatcher } from "../support/watcher.js";
import { assertNothingLeft, assertRefused, assertServing } from "./checks.js";

const SECRET = "hunter2";

describe("a `pulumi up` that fails", () => {
  it("leaves a half-made pool to destroy or to finish, stops at a bad image, and never shows a secret", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    const nodeConfig = {
      machineType: "n2-standard-4",
      startupScript: secret(`join ${SECRET}`),
      tags: [secret(SECRET)],
    };
    const web = { nodeLocations: ZONES, capacityTimeout: "1s", nodeConfig };
    const token = /token: (\S+)|"token": ?"([^"]+)/.exec(sandbox.kubeconfig)?.slice(1).join("");
    async function assertNoSecret(output: string) {
      const places = [
        output,
        await stack.export(),
        await stack.kubectl("get", "nodepools,events,nodes", "-Ao", "json"),
      ];
      for (const text of [SECRET, sandbox.cloud.accessToken, String(token)]) {
        for (const place of places) assert.ok(!place.includes(text), `${text} shows in ${place}`);
      }
    }
    assert.ok(token);

    await sandbox.stock("n2", 0, { zone: "us-central1-c" });
    stack.declare(pool("web", web));
    await assertNoSecret(await assertRefused(stack.startUp(), /us-central1-c lacks 2 machines/));
    await assertServing(sandbox, 4, OLD);
    await stack.destroy();
    await assertNothingLeft(sandbox);

    await stack.startUp().fails();
    const first = await machineNames(sandbox);
    await assertNoSecret((await stack.refresh("--diff")).output);
    await sandbox.stock("n2", null, { zone: "us-central1-c" });
    await stack.up();
    const all = await assertServing(sandbox, 6, OLD);
    assert.equal(all.filter((name) => first.includes(name)).length, 4);

    const watcher = await startWatcher(sandbox, { pool: "web" });
    const health = { stableFor: "0s", joinTimeout: "1s" };
    stack.declare(pool("web", { ...web, health, nodeConfig: { ...nodeConfig, image: "global/images/never-joins" } }));
    await assertNoSecret(await assertRefused(stack.startUp("--diff"), /its node to register/, /rolled back/));
    const { machines, usableNodes } = await watcher.stop();
    assert.deepEqual([machines.most, usableNodes.fewest], [7, 6]);
    assert.deepEqual(await assertServing(sandbox, 6, OLD), all);
  });
});
