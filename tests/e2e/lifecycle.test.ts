import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Forecast } from "../../sdk/simulator/forecast.js";
import { testSandbox } from "../support/sandbox.js";
import { NEW, OLD, pool, poolStack } from "../support/stack.js";
import { startWatcher } from "../support/watcher.js";
import { workloads } from "../support/workloads.js";
import { assertNothingLeft, assertRefused, assertServing, nodesOf } from "./checks.js";

describe("a pool under `pulumi up`", () => {
  it("is created, surges within its limits, replaces no machine without cause, and is drained before it goes", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    const web = { nodeCount: 5, upgradeSettings: { maxSurge: 2, maxUnavailable: 1 } };
    stack.declare(pool("web", web));
    await stack.up();
    await assertServing(sandbox, 5, OLD);
    await workloads(sandbox.client).deploy("app", { replicas: 5, budget: { maxUnavailable: 1 } });

    const page = join(stack.dir, "timeline.html");
    const printed = async (...args: string[]) => (await stack.nodepools(...args).succeeds()).stdout;
    const planned = async (...args: string[]): Promise<Forecast> =>
      JSON.parse(await printed("plan", "web", "--json", ...args));
    assert.match(await printed("plan", "web", "--html", page), /If every node .*replaces 5 nodes.*│░/s);
    assert.match(readFileSync(page, "utf8"), /Forecast for pool web.*<svg/s);
    const green = (await planned("--strategy", "BLUE_GREEN", "--node-version", NEW)).certain;
    assert.deepEqual([green.strategy, green.changes, green.peakMachines], ["blue-green", ["version"], 10]);
    assert.equal((await planned("--max-surge", "1", "--max-unavailable", "auto")).certain.peakMachines, 6);
    await assertRefused(stack.nodepools("plan", "web", "--max-surge", "many"), /maxSurge/);

    stack.declare(pool("web", { ...web, version: NEW }));
    const { output: preview } = await stack.preview();
    assert.match(preview, /replaces 5 nodes, with at most 7 machines and at least 4 usable nodes/);
    assert.match(preview, /a machine boots in \S+ \(measured\)/);
    await assertServing(sandbox, 5, OLD);

    const watcher = await startWatcher(sandbox, { pool: "web" });
    const { output } = await stack.start("up", "--yes").succeeds();
    assert.match(output, /web \[\d\/5, about .+ left\] Draining web-/);
    const [previewed, updated] = output.split(/^Updating \(/m).map((part) => part.includes("replaces 5 nodes"));
    assert.deepEqual([previewed, updated], [true, false], "the forecast is made once");
    const seen = await watcher.stop();
    assert.deepEqual(
      [seen.machines.most, seen.fewestReady, seen.nodesRemoved, seen.unbroken],
      [7, { app: 4 }, 5, true],
    );
    assert.ok(seen.usableNodes.fewest >= 4 && seen.nodes.most <= 7, JSON.stringify(seen));
    const nodes = await assertServing(sandbox, 5, NEW);
    assert.deepEqual(await stack.outputs(), { web: { phase: "Ready", nodes, updatedNodes: 5 } });

    const text = await printed("status", "web", "--html", page);
    assert.match(text, /^web +Ready +5\/5 +1\.34\.1/m);
    assert.deepEqual([text.match(/│.*░.*│/g)?.length, text.match(/│.*█.*│/g)?.length], [5, 5]);
    assert.match(readFileSync(page, "utf8"), /Pool web, from .*<svg/s);
    await assertRefused(stack.nodepools("status", "--html", page), /--html draws one pool/);
    const { phase, paused } = JSON.parse((await stack.nodepools("status", "web", "--json").succeeds()).stdout);
    assert.deepEqual({ phase, paused }, { phase: "Ready", paused: false });
    await assertRefused(stack.nodepools("status", "wbe"), /no pool wbe. It has: web/);
    assert.match(await stack.kubectl("get", "nodepools"), /^web +Ready .*5\/5/m);
    assert.match(await stack.kubectl("get", "events", "-A"), /nodepool\/web +Replacing 5 machines by surge/);

    await stack.up("--expect-no-changes");
    await stack.up("--refresh", "--expect-no-changes");

    await stack.kubectl("patch", "pnp", "web", "--type=merge", "-p", '{"spec":{"settings":{"nodeCount":6}}}');
    assert.match(
      (await stack.preview()).output,
      /differs from the program in spec.settings.nodeCount, after a hand edit/,
    );

    const nodeConfig = { machineType: "n2-standard-4", labels: { team: "shop" } };
    const kubeconfig = sandbox.kubeconfigPathOf("runner");
    stack.declare(pool("web", { ...web, version: NEW, nodeConfig, kubeconfig }));
    await stack.up();
    assert.notDeepEqual(await sandbox.requests("runner"), []);
    for (const { metadata } of await nodesOf(sandbox)) assert.equal(metadata?.labels?.team, "shop");
    assert.match((await stack.up("--replace", "**::web")).output, /1 replaced/);
    assert.deepEqual(await assertServing(sandbox, 5, NEW), nodes);

    await assertRefused(
      stack.start("destroy", "--yes", "--skip-preview"),
      /still has 5 nodes.*default\/app/,
      /NODEPOOLS_TEARDOWN/,
    );
    assert.deepEqual(await assertServing(sandbox, 5, NEW), nodes);
    stack.env.NODEPOOLS_TEARDOWN = "web";
    await stack.destroy();
    await assertNothingLeft(sandbox);
  });
});
