import assert from "node:assert/strict";
import { loadMachines } from "../../../sdk/clouds/index.js";
import { connect } from "../../../sdk/kubernetes/index.js";
import { HOUR } from "../../../sdk/spec/duration.js";
import { parse } from "../../../sdk/spec/parse.js";
import { type PoolInput, poolSchema } from "../../../sdk/spec/pool.js";
import { split } from "../../../sdk/spec/stored.js";
import { defer } from "../../support/cleanup.js";
import { OWNER, requestFor, ZONE } from "../../support/machines.js";
import { testSandbox } from "../../support/sandbox.js";
import { watchUntil } from "../../support/waiting.js";
import { workloads } from "../../support/workloads.js";
import { judgeSandbox } from "./sandbox.js";

/** A pool that no runner works, and the means to create its machines by hand. */
async function barePool(timings?: Parameters<typeof testSandbox>[0]) {
  const sandbox = await testSandbox(timings);
  const { cloud } = sandbox;
  const cluster = connect(sandbox);
  defer(cluster.close);
  const machines = await loadMachines(cloud, OWNER);
  const create = async (name: string) =>
    machines.create({ ...requestFor(name), join: await cluster.issueJoinToken(name, HOUR) });
  const { version, nodeConfig } = requestFor("").template;
  const input = { name: "web", cloud, nodeLocations: [ZONE], nodeCount: 1, version, nodeConfig } as PoolInput;
  await cluster.install();
  const pool = await cluster.pools.create("web", {
    ...split(input, parse(poolSchema, input, "web")).spec,
    owner: "test",
  });
  return { sandbox, cluster, pool, machines, create };
}

describe("the judge of a sandbox", () => {
  it("reads a careless replacement from the watches and the cloud's log, and leaves out what was done by hand", async () => {
    const { sandbox, machines, create } = await barePool();
    const { client } = sandbox;
    const old = await create("web-old");
    const apps = workloads(client);
    await apps.deploy("app", {
      replicas: 2,
      annotations: { "sandbox.nodepools.internal/stop-time": "1h" },
      spec: { terminationGracePeriodSeconds: 3600 },
    });

    const judge = await judgeSandbox(sandbox);
    const path = "/api/v1/nodes/web-old";
    await judge.byHand(client.patch(path, { metadata: { labels: { team: "blue" } } }));
    await client.patch(path, { metadata: { labels: { team: null } }, spec: { unschedulable: true } });
    const [pod] = await apps.pods("app");
    const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: pod?.metadata?.name } };
    await client.post(`/api/v1/namespaces/default/pods/${pod?.metadata?.name}/eviction`, eviction);
    await machines.delete(old);
    await create("web-new");

    const rules = (await judge.stop()).breaches.map((it) => /\((\w+)\)/.exec(it)?.[1]);
    assert.deepEqual([...new Set(rules)].sort(), [
      "availability",
      "destination",
      "floor",
      "intent",
      "ownership",
      "shutdown",
    ]);
  });

  it("puts a machine after the write that announced it, however late its watches are", async () => {
    const { sandbox, cluster, pool, create } = await barePool({ boot: "1s" });
    const { client } = sandbox;
    const delivery = Promise.withResolvers<void>();
    const late = Object.assign(Object.create(client), {
      async stream(...args: Parameters<typeof client.stream>) {
        const events = await client.stream(...args);
        return (async function* () {
          await delivery.promise;
          yield* events;
        })();
      },
    });
    const judge = await judgeSandbox({ ...sandbox, client: late });
    await cluster.pools.replaceStatus(pool, { message: "Creating web-announced" });
    await create("web-announced");
    await create("web-stray");
    await watchUntil(client, "/api/v1/nodes", {}, (nodes) => nodes.length === 2);
    delivery.resolve();
    assert.deepEqual(
      (await judge.stop()).breaches.filter((it) => it.includes("(intent)")),
      ["No leak (intent): web-stray was created with no intent on record"],
    );
  });
});
