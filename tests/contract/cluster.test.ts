import assert from "node:assert/strict";
import { Conflict } from "../../sdk/runtime/ports.js";
import { HOUR } from "../../sdk/spec/duration.js";
import { contract, type Scene } from "./worlds.js";

const TAINT = { key: "example.com/mine", value: "", effect: "PreferNoSchedule" } as const;

async function addBudget({ budget, until, view }: Scene, name: string, maxUnavailable: number) {
  await budget(name, "app", maxUnavailable);
  return until(() => view.pdbs.all().find((it) => it.name === name && !it.stale && it.healthy === it.expected));
}

contract("Cluster", (test) => {
  test("has an identity that stays the same, and can be installed again", async ({ cluster, watch }) => {
    const identity = await cluster.identify();
    assert.match(identity.version, /^1\.34\.\d+/);
    await cluster.install();
    assert.deepEqual(await cluster.identify(), identity);
    assert.equal(watch.syncError(), undefined);
  });

  test("merges a node's patch, and shows it at once", async ({ cluster, view, addNode }) => {
    const node = await addNode({ labels: { keep: "1", drop: "1" } });
    await cluster.patchNode(node, { labels: { drop: null, add: "2" }, annotations: { note: "x" } });
    await cluster.patchNode(node, { unschedulable: true });
    const { labels, annotations, unschedulable } = view.nodes.get(node.name) ?? assert.fail();
    assert.deepEqual([labels.keep, labels.drop, labels.add, annotations.note], ["1", undefined, "2", "x"]);
    assert.ok(unschedulable);
  });

  test("writes taints only to a node that has not changed", async ({ cluster, view, addNode, poll }) => {
    const stale = await addNode();
    const current = () => view.nodes.get(stale.name) ?? assert.fail();
    await cluster.patchNode(stale, { labels: { a: "1" } });
    await assert.rejects(cluster.patchNode(stale, { taints: [TAINT] }), Conflict);
    for (const taints of [[TAINT], []]) {
      // The control plane edits a new node too, and may come between our look and our write.
      await poll(() =>
        cluster.patchNode(current(), { taints }).then(
          () => true,
          (error) => assert.ok(error instanceof Conflict, error),
        ),
      );
      assert.deepEqual(current().taints, taints);
    }
  });

  test("hides a deleted node at once, and refuses to patch it", async ({ cluster, view, addNode }) => {
    const node = await addNode();
    await cluster.deleteNode(node);
    assert.equal(view.nodes.get(node.name), undefined);
    await cluster.deleteNode(node);
    await assert.rejects(cluster.patchNode(node, { unschedulable: true }), Conflict);
  });

  test("leaves alone a node that has taken another's name", async ({ cluster, view, addNode, replaceNode, until }) => {
    const old = await addNode();
    await replaceNode(old);
    const successor = await until(() => view.nodes.all().find(({ uid }) => uid !== old.uid));
    await assert.rejects(cluster.patchNode(old, { unschedulable: true }), Conflict);
    await cluster.deleteNode(old);
    await cluster.patchNode(successor, { labels: { still: "here" } });
    assert.equal(view.nodes.get(old.name)?.unschedulable, false);
  });

  test("lists a node's pods as the watch shows them", async ({ cluster, view, addApp }) => {
    const { node, pod } = await addApp(1);
    assert.deepEqual(await cluster.podsOn(node.name), view.pods.by("node", node.name));
    assert.deepEqual(await cluster.podsOn("elsewhere"), []);
    assert.deepEqual(
      [pod.owner, pod.phase, pod.gracePeriod, pod.placement.requests.cpu],
      [{ kind: "Deployment", name: "app" }, "Running", 30_000, 100],
    );
  });

  test("evicts a pod, which its controller replaces, and then calls it gone", async (scene) => {
    const { cluster, view, until } = scene;
    const { pod, pods } = await scene.addApp(1);
    assert.deepEqual(await cluster.evict(pod), { kind: "evicted" });
    await until(() => !view.pods.get(pod.uid) && pods().some(({ ready }) => ready));
    assert.deepEqual(await cluster.evict(pod), { kind: "gone" });
  });

  test("neither evicts nor deletes a pod of the same name with another UID", async ({ cluster, addApp }) => {
    const { node, pod } = await addApp(1);
    const predecessor = { ...pod, uid: "00000000-0000-0000-0000-000000000000" };
    assert.deepEqual(await cluster.evict(predecessor), { kind: "gone" });
    await cluster.deletePod(predecessor, 0);
    assert.deepEqual(await cluster.podsOn(node.name), [pod]);
  });

  test("spends a budget, and then names it in the refusal", async (scene) => {
    const { cluster } = scene;
    const { node, pod, others } = await scene.addApp(2);
    const { allowed, healthy, desired, expected } = await addBudget(scene, "guard", 1);
    assert.deepEqual({ allowed, healthy, desired, expected }, { allowed: 1, healthy: 2, desired: 1, expected: 2 });
    await cluster.patchNode(node, { unschedulable: true });
    assert.deepEqual(await cluster.evict(pod), { kind: "evicted" });
    const reply = await cluster.evict(others[0] ?? assert.fail());
    assert.match(reply.kind === "budget" ? reply.message : reply.kind, /guard/);
    await scene.until(() => scene.view.pods.all().some(({ unschedulable }) => unschedulable));
  });

  test("refuses to evict a pod that two budgets cover", async (scene) => {
    const { pod } = await scene.addApp(1);
    await addBudget(scene, "one", 1);
    await addBudget(scene, "two", 1);
    assert.equal((await scene.cluster.evict(pod)).kind, "refused");
  });

  test("deletes a pod whatever its budget says", async (scene) => {
    const { pod } = await scene.addApp(1);
    await addBudget(scene, "closed", 0);
    await scene.cluster.deletePod(pod, 1000);
    await scene.until(() => !scene.view.pods.get(pod.uid));
    await scene.cluster.deletePod(pod, 1000);
  });

  test("gets a released pod a successor, which opens a shut budget for the pod's eviction", async (scene) => {
    const { cluster, view, until } = scene;
    const { pod, pods } = await scene.addApp(1);
    await addBudget(scene, "closed", 0);
    await cluster.releasePod({ ...pod, uid: "another" }, "web");
    assert.equal(view.pods.get(pod.uid)?.released, undefined);
    for (let repeat = 0; repeat < 2; repeat++) await cluster.releasePod(pod, "web");
    const { released, owner } = view.pods.get(pod.uid) ?? assert.fail();
    assert.deepEqual([released?.pool, owner], ["web", pod.owner]);
    await until(() => pods().filter((it) => it.ready).length === 2 && view.pdbs.get("default/closed")?.allowed === 1);
    assert.deepEqual(await cluster.evict(pod), { kind: "evicted" });
    assert.equal(view.deployments.get("default/app")?.replicas, 1);
  });

  test("has a returned pod counted by its ReplicaSet again", async ({ cluster, view, addApp, until }) => {
    const { pod, pods } = await addApp(1);
    await cluster.releasePod(pod, "web");
    await until(() => pods().length === 2);
    for (let repeat = 0; repeat < 2; repeat++) await cluster.returnPod(pod);
    const { released, labels, owner } = view.pods.get(pod.uid) ?? assert.fail();
    assert.deepEqual([released, labels, owner], [undefined, pod.labels, pod.owner]);
    await until(() => pods().length === 1);
  });

  test("gives a machine the same join token until it is revoked", async ({ cluster }) => {
    const join = await cluster.issueJoinToken("a", HOUR);
    assert.match(join.token, /^[a-z0-9]{6}\.[a-z0-9]{16}$/);
    assert.match(join.apiServer, /^[^/]+:\d+$/);
    assert.equal(join.clusterVersion, (await cluster.identify()).version);
    assert.match(join.caCertHash, /^sha256:[0-9a-f]{64}$/);
    assert.deepEqual(await cluster.issueJoinToken("a", HOUR), join);
    assert.notEqual((await cluster.issueJoinToken("b", HOUR)).token, join.token);
    await cluster.revokeJoinToken("a");
    await cluster.revokeJoinToken("a");
    assert.notEqual((await cluster.issueJoinToken("a", HOUR)).token, join.token);
  });

  test("records an event about a pool, a node or a pod", async ({ cluster, eventReasons }) => {
    const kinds = ["NodePool", "Node", "Pod"] as const;
    for (const kind of kinds) {
      const about = { kind, name: "web", namespace: kind === "Pod" ? "default" : undefined };
      await cluster.emit({ about, reason: `About${kind}`, message: "Something happened", warning: kind === "Pod" });
    }
    const reasons = await eventReasons();
    for (const kind of kinds) assert.ok(reasons.includes(`About${kind}`), kind);
  });
});
