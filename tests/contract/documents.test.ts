import assert from "node:assert/strict";
import { Conflict } from "../../sdk/runtime/ports.js";
import { storedPool } from "../support/stored.js";
import { contract } from "./worlds.js";

const lease = (holder: string) => ({ holder, renewedAt: 1_800_000_000_123, duration: 15_000 });

contract("Docs", (test) => {
  test("gives back what was stored, for each kind", async ({ cluster }) => {
    const value = { nested: { list: [1, "two", null], text: "é\n" } };
    const made = [
      await cluster.pools.create("web", storedPool()),
      await cluster.secrets.create("web", value),
      await cluster.leases.create("web", lease("me")),
    ];
    assert.deepEqual(
      made.map(({ spec, generation }) => [spec, generation]),
      [
        [storedPool(), 1],
        [value, 0],
        [lease("me"), 0],
      ],
    );
    for (const [index, docs] of [cluster.pools, cluster.secrets, cluster.leases].entries()) {
      assert.deepEqual(await docs.get("web"), made[index]);
      assert.deepEqual(await docs.list(), [made[index]]);
      assert.equal(await docs.get("other"), undefined);
    }
  });

  test("refuses a name that is taken", async ({ cluster }) => {
    await cluster.pools.create("web", storedPool());
    await assert.rejects(cluster.pools.create("web", storedPool()), Conflict);
  });

  test("replaces a spec or a status whole, and counts only specs as generations", async ({ cluster: { pools } }) => {
    const first = await pools.replaceStatus(await pools.create("web", storedPool({ attempt: 1 })), { x: 1 });
    const second = await pools.replaceStatus(first, { y: 2 });
    assert.deepEqual([second.spec, second.status, second.generation], [storedPool({ attempt: 1 }), { y: 2 }, 1]);
    const third = await pools.replaceSpec(second, storedPool({ incarnation: "b" }));
    assert.deepEqual([third.spec, third.status, third.generation], [storedPool({ incarnation: "b" }), { y: 2 }, 2]);
  });

  test("refuses a write to an object that has changed, gone or been made again", async ({ cluster: { pools } }) => {
    const stale = await pools.create("web", storedPool({ attempt: 1 }));
    const assertRefused = async () => {
      await assert.rejects(pools.replaceSpec(stale, storedPool({ attempt: 3 })), Conflict);
      await assert.rejects(pools.replaceStatus(stale, { x: 1 }), Conflict);
    };
    await pools.replaceSpec(stale, storedPool({ attempt: 2 }));
    await assertRefused();
    await pools.remove(stale);
    await assertRefused();
    await pools.create("web", storedPool({ attempt: 1 }));
    await assertRefused();
  });

  test("gives a lease to exactly one of two contenders", async ({ cluster: { leases } }) => {
    const free = await leases.create("web", lease(""));
    const bids = await Promise.allSettled(["a", "b"].map((holder) => leases.replaceSpec(free, lease(holder))));
    assert.deepEqual(bids.map(({ status }) => status).sort(), ["fulfilled", "rejected"]);
  });

  test("removes by UID, and leaves a successor with the same name", async ({ cluster: { pools }, watch }) => {
    const old = await pools.create("web", storedPool());
    await pools.remove(old);
    await pools.remove(old);
    const successor = await pools.create("web", storedPool());
    await pools.remove(old);
    assert.deepEqual([await pools.get("web"), watch.pools.get("web")], [successor, successor]);
  });

  test("shows each of our writes in the watch by the time that it resolves", async ({ cluster: { pools }, watch }) => {
    let doc = await pools.create("web", storedPool());
    for (let step = 0; step < 20; step++) {
      assert.deepEqual(watch.pools.get("web"), doc);
      doc = await pools.replaceStatus(doc, { step });
    }
    await pools.remove(doc);
    assert.equal(watch.pools.size, 0);
  });
});
