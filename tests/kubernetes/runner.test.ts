import assert from "node:assert/strict";
import { request as forward } from "node:https";
import { pipeline } from "node:stream";
import { parse } from "yaml";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { withCluster, withSession } from "../../sdk/runner.js";
import type { Overview } from "../../sdk/runtime/status/overview.js";
import { MINUTE } from "../../sdk/spec/duration.js";
import { assertServing } from "../e2e/checks.js";
import { type TestSandbox, testSandbox } from "../support/sandbox.js";
import { machineNames, NEW, OLD, pool, poolStack } from "../support/stack.js";
import { Changes, eventually } from "../support/waiting.js";
import { workloads } from "../support/workloads.js";
import { fakeServer, fileWith, throttle } from "./fake-server.js";

/** A stack whose programs all see this machine's clock as that much ahead. */
function skewedStack({ env }: TestSandbox, skew: number) {
  const preload = fileWith(`const { now } = Date; Date.now = () => now() + ${skew};`);
  return poolStack({ env: { ...env, NODE_OPTIONS: `--require ${JSON.stringify(preload)}` } as typeof env });
}

describe("a runner", () => {
  it("whose clock is ahead keeps a machine until its pod has shut down, and is shown as present", async () => {
    const sandbox = await testSandbox();
    const stack = await skewedStack(sandbox, 15 * MINUTE);
    stack.declare(pool("web", { nodeCount: 1 }));
    await stack.up();
    const [old = ""] = await machineNames(sandbox);
    const apps = workloads(sandbox.client);
    const annotations = { "sandbox.nodepools.internal/stop-time": "240s" };
    await apps.deploy("slow", { replicas: 1, annotations, spec: { terminationGracePeriodSeconds: 240 } });

    stack.declare(pool("web", { nodeCount: 1, version: NEW }));
    const up = stack.startUp();
    const { metadata } = await apps.untilPods("slow", (pods) => pods.find((pod) => pod.metadata?.deletionTimestamp));
    const { runner } = await eventually(async () => {
      const status: Overview = JSON.parse((await stack.nodepools("status", "web", "--json").succeeds()).stdout);
      assert.ok((await machineNames(sandbox)).includes(old), "the machine was deleted under its pod");
      return status.waits.some((wait) => wait.includes(`${metadata?.name} is stopping`)) && status;
    });
    assert.match(String(runner), /^pulumi@/);

    await sandbox.client.delete(pathOf("pods", { namespace: "default", name: metadata?.name }), {
      gracePeriodSeconds: 0,
    });
    await up.succeeds();
    await assertServing(sandbox, 1, NEW);
  });

  it("whose clock is behind issues join tokens that work", async () => {
    const sandbox = await testSandbox();
    const stack = await skewedStack(sandbox, -15 * MINUTE);
    stack.declare(pool("web", { nodeCount: 1, health: { stableFor: "0s", joinTimeout: "1m", reclaimAfter: "1m" } }));
    await stack.up();
    await assertServing(sandbox, 1, OLD);
  });

  it("creates and upgrades a pool while every tenth request is throttled", async () => {
    const sandbox = await testSandbox();
    const { clusters, users } = parse(sandbox.kubeconfig);
    const { server, "certificate-authority-data": ca } = clusters[0].cluster;
    let requests = 0;
    const { kubeconfig } = await fakeServer((response, _, request) => {
      if (requests++ % 10 === 0) return throttle(response, 1);
      const { method, headers, url } = request;
      const onward = forward(`${server}${url}`, { method, headers, ca: atob(ca) }, (reply) => {
        response.writeHead(reply.statusCode ?? 0, reply.headers).flushHeaders();
        pipeline(reply, response, () => undefined);
      });
      return request.pipe(onward).on("error", () => response.destroy());
    }, users[0].user);

    const stack = await poolStack(sandbox);
    stack.declare(pool("web", { kubeconfig }));
    await stack.up();
    await workloads(sandbox.client).deploy("app", { replicas: 6, budget: { maxUnavailable: 1 } });
    stack.declare(pool("web", { kubeconfig, version: NEW }));
    await stack.up();
    await assertServing(sandbox, 2, NEW);
  });
});

describe("the runners of one process", () => {
  it("share one copy of the cluster, which stays current until the last has gone", async () => {
    const sandbox = await testSandbox();
    const source = { kubeconfig: sandbox.kubeconfig };
    await withCluster(source, async (cluster) => {
      const changes = new Changes();
      const { view } = await cluster.watch(changes.notify);
      const other = await withSession("pulumi", source, async (session) => session.watch.view);
      assert.equal(other, view);
      await workloads(sandbox.client).deploy("later", { replicas: 1, wait: false });
      await changes.until(() => view.deployments.get("default/later"));
    });
  });

  it("list the cluster's pods once for a preview of several pools", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    const kubeconfig = sandbox.kubeconfigPathOf("runner");
    const pools = (version: string) => ["a", "b", "c"].map((name) => pool(name, { nodeCount: 1, kubeconfig, version }));
    const podLists = async () =>
      (await sandbox.requests("runner")).filter(({ verb, resource }) => verb === "list" && resource === "pods").length;
    stack.declare(...pools(OLD));
    await stack.up();
    const before = await podLists();
    stack.declare(...pools(NEW));
    assert.equal(new Set((await stack.preview()).output.match(/\w: +It replaces 1 node/g)).size, 3);
    assert.equal((await podLists()) - before, 1);
  });
});
