import assert from "node:assert/strict";
import type { ServerResponse } from "node:http";
import type { KubeObject } from "../../sdk/kubernetes/client.js";
import { inform } from "../../sdk/kubernetes/informer.js";
import { InformerCache } from "../../sdk/kubernetes/replica.js";
import { defer } from "../support/cleanup.js";
import { Changes } from "../support/waiting.js";
import { fakeServer, throttle } from "./fake-server.js";

const object = (name: string, version: number, uid = name) => ({
  metadata: { name, uid, resourceVersion: `${version}` },
});
const page = (version: number, ...items: KubeObject[]) => ({ metadata: { resourceVersion: `${version}` }, items });
const convert = ({ metadata }: KubeObject) => `${metadata?.uid}@${metadata?.resourceVersion}`;

/** Serves `items` one to a page, and hands each watch to the test. */
async function informed(items: KubeObject[], watchLife?: number) {
  const changes = new Changes();
  const watches: { from: string | null; response: ServerResponse }[] = [];
  const blindness: (string | undefined)[] = [];
  const { client } = await fakeServer((response, query) => {
    if (query.has("watch")) {
      response.flushHeaders();
      watches.push({ from: query.get("resourceVersion"), response });
      return changes.notify();
    }
    const at = Number(query.get("continue"));
    const metadata = { resourceVersion: "10", continue: at + 1 < items.length ? `${at + 1}` : undefined };
    response.end(JSON.stringify({ metadata, items: items.slice(at, at + 1) }));
  });
  const onSyncChange = (reason: string | undefined) => (blindness.push(reason), changes.notify());
  const informer = await inform(client, {
    path: "/things",
    convert,
    onChange: changes.notify,
    onSyncChange,
    watchLife,
  });
  defer(informer.close);
  const send = (type: string, object: unknown) =>
    watches.at(-1)?.response.write(`${JSON.stringify({ type, object })}\n`);
  return { informer, watches, blindness, send, until: changes.until.bind(changes) };
}

describe("an informer", () => {
  it("lists every page, and then follows the watch", async () => {
    const { informer, watches, send, until } = await informed([object("a", 1), object("b", 2)]);
    assert.deepEqual([informer.all(), watches[0]?.from], [["a@1", "b@2"], "10"]);
    send("MODIFIED", object("a", 11));
    send("DELETED", object("b", 12));
    await until(() => informer.all().join() === "a@11");
  });

  it("resumes from a bookmark when a watch ends, and is never blind", async () => {
    const { watches, blindness, send, until } = await informed([]);
    send("BOOKMARK", { metadata: { resourceVersion: "99" } });
    watches[0]?.response.end();
    assert.equal((await until(() => watches[1])).from, "99");
    assert.deepEqual(blindness, []);
  });

  it("is blind after a 410 until a new list has shown what it missed", async () => {
    const items = [object("a", 1), object("b", 2)];
    const { informer, blindness, send, until } = await informed(items);
    items.shift();
    send("ERROR", { code: 410, message: "too old" });
    await until(() => blindness.length === 2);
    assert.deepEqual([blindness, informer.all()], [["WATCH /things: 410 too old", undefined], ["b@2"]]);
  });

  it("gives up on a connection that has gone silent", async () => {
    // The first watch must open within its life too, and a busy machine can stall for a while.
    const { watches, blindness, until } = await informed([], 2000);
    await until(() => watches[1]);
    assert.match(String(blindness[0]), /No answer/);
  });

  it("waits for a server that asks for time to fill its cache", async () => {
    let calls = 0;
    const { client } = await fakeServer((response, query) => {
      if (calls++ % 2 === 0) throttle(response);
      else if (query.has("watch")) response.flushHeaders();
      else response.end(JSON.stringify(page(10, object("a", 1))));
    });
    const informer = await inform(client, { path: "/things", convert, onChange() {} });
    defer(informer.close);
    assert.deepEqual(informer.all(), ["a@1"]);
  });

  it("is blind while the server puts off its next watch for long", async () => {
    let watches = 0;
    const { client } = await fakeServer((response, query) => {
      if (!query.has("watch")) response.end(JSON.stringify(page(10)));
      else if (watches++ === 1) throttle(response, 30);
      else response.end();
    });
    const changes = new Changes();
    const informer = await inform(client, { path: "/things", convert, onChange() {}, onSyncChange: changes.notify });
    defer(informer.close);
    assert.match(await changes.until(informer.blindness), /429/);
  });

  it("rejects when its first list fails", async () => {
    const { client } = await fakeServer((response) => response.writeHead(403).end());
    await assert.rejects(inform(client, { path: "/things", convert, onChange() {} }), /403/);
  });
});

describe("an informer's copy", () => {
  async function replicaOf(...items: KubeObject[]) {
    const replica = new InformerCache({ convert, onChange() {} });
    await replica.replace([page(10, ...items)]);
    return replica;
  }

  it("keeps our write when an older event follows it", async () => {
    const replica = await replicaOf(object("a", 1));
    replica.absorb(object("a", 20, "successor"));
    replica.follow("MODIFIED", object("a", 11));
    replica.follow("DELETED", object("a", 12));
    assert.deepEqual(replica.all(), ["successor@20"]);
  });

  it("does not bring back a deleted object, by a late event or a late reply", async () => {
    const replica = await replicaOf(object("a", 1));
    replica.forget({ name: "a", uid: "a" });
    replica.follow("MODIFIED", object("a", 11));
    assert.deepEqual(replica.all(), []);
    replica.follow("DELETED", object("a", 13));
    replica.absorb(object("a", 12));
    assert.deepEqual(replica.all(), []);
  });

  it("keeps the writes that are newer than a list in progress, and no others", async () => {
    const replica = await replicaOf(object("a", 1));
    const listing = replica.replace([page(20, object("a", 15))]);
    for (const written of [object("a", 21), object("new", 22), object("deleted", 12)]) replica.absorb(written);
    await listing;
    assert.deepEqual(replica.all(), ["a@21", "new@22"]);
  });

  it("believes a list whose versions have gone back, as after a restore", async () => {
    const replica = await replicaOf(object("a", 9), object("b", 9));
    await replica.replace([page(5, object("a", 4))]);
    assert.deepEqual(replica.all(), ["a@4"]);
  });
});
