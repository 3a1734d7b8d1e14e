/** The sandbox as a target. The runtime works in this process, through the real client and the real driver. */
import assert from "node:assert/strict";
import type { V1Node } from "@kubernetes/client-node";
import { loadMachines } from "../../../sdk/clouds/index.js";
import { ignoring } from "../../../sdk/kubernetes/client.js";
import { connect } from "../../../sdk/kubernetes/index.js";
import { systemClock } from "../../../sdk/runtime/clock.js";
import type { Clock } from "../../../sdk/runtime/ports.js";
import { openSession } from "../../../sdk/runtime/session.js";
import { openSandbox } from "../../../sdk/sandbox/index.js";
import { MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { judgeSandbox } from "../../invariants/adapters/sandbox.js";
import { nameOf } from "../../invariants/model/objects.js";
import { defer } from "../../support/cleanup.js";
import { type TestSandbox, testSandbox } from "../../support/sandbox.js";
import { Changes } from "../../support/waiting.js";
import { deployApps } from "./sandbox-apps.js";
import type { Target } from "./target.js";

/** A bound on a hang: more than every node's short timeouts in a row. */
const PATIENCE = 4 * MINUTE;
/** The next runner waits this long for a killed one's lease. */
const LEASE = 3 * SECOND;
const WRITES = [
  "create",
  "delete",
  "replaceStatus",
  "patchNode",
  "deleteNode",
  "evict",
  "deletePod",
  "releasePod",
  "returnPod",
];

const never = new Promise<never>(() => {});

/** A runner's ports. After `kill` no call is made, no reply is heard and no timer fires, as in a dead process. */
function killablePorts(sandbox: TestSandbox, onWrite: () => void) {
  let alive = true;
  const sever = <Port extends object>(port: Port): Port =>
    new Proxy(port, {
      get(target, name) {
        const member: unknown = Reflect.get(target, name);
        // These answer at once, and make no call.
        if (name === "catalogue" || name === "regionOf") return member;
        if (typeof member !== "function") return typeof member === "object" && member ? sever(member) : member;
        return async (...args: unknown[]) => {
          if (!alive) return never;
          if (WRITES.includes(String(name))) onWrite();
          return Promise.resolve(member.apply(target, args)).finally(() => alive || never);
        };
      },
    });
  const cluster = connect({ kubeconfig: sandbox.kubeconfigPathOf("runner") });
  const timers = new Set<() => void>();
  const clock: Clock = {
    now: systemClock.now,
    after(ms, callback) {
      const cancel = alive ? systemClock.after(ms, callback) : () => {};
      timers.add(cancel);
      return cancel;
    },
  };
  const machines = async (...args: Parameters<typeof loadMachines>) => sever(await loadMachines(...args));
  function kill() {
    alive = false;
    for (const cancel of timers) cancel();
    return cluster.close();
  }
  return { ports: { cluster: sever(cluster), clock, machines, leaseDuration: LEASE }, kill };
}

export async function onSandbox(): Promise<Target> {
  const sandbox = await testSandbox();
  const { client } = sandbox;
  const installer = connect(sandbox);
  await installer.install().finally(installer.close);
  const judge = await judgeSandbox(sandbox);
  const progress = new Changes();
  // Through the test's own handle, this would have the next test start a new sandbox.
  const { loseReplies } = openSandbox(sandbox.dir);
  defer(() => loseReplies(0));

  const nodes = async () =>
    (await client.list<V1Node>("/api/v1/nodes")).map((node) => ({
      name: nameOf(node),
      version: node.status?.nodeInfo?.kubeletVersion.slice(1) ?? "",
    }));

  return {
    cloud: sandbox.cloud,
    durations: { stableFor: "300ms", soak: "1s", failAfter: "2s", short: "4s", long: "2m" },
    start(kind, work) {
      const { ports, kill } = killablePorts(sandbox, progress.notify);
      defer(kill);
      return { done: openSession(kind, ports).then(work), kill: () => void kill() };
    },
    writes: () => progress.count,
    async wait(promise, enough = () => false) {
      let [settled, late] = [false, false];
      const ended = promise.then(
        () => (settled = true),
        () => (settled = true),
      );
      const cancel = systemClock.after(PATIENCE, () => {
        late = true;
        progress.notify();
      });
      await Promise.race([ended, progress.until(() => settled || late || enough())]).finally(cancel);
      return !late;
    },
    deploy: async (apps) =>
      deployApps(
        client,
        apps,
        (await nodes()).map((it) => it.name),
      ),
    nodes,
    edit: (node, { annotations, unschedulable }) =>
      judge
        .byHand(client.patch(`/api/v1/nodes/${node}`, { metadata: { annotations }, spec: { unschedulable } }))
        .catch(ignoring(404)),
    async disturb(what) {
      if (what === "lost replies") await loseReplies(1);
      return what === "lost replies";
    },
    calm: () => loseReplies(0),
    tell: judge.atEnd,
    async verdict() {
      const { breaches, journal } = await judge.stop();
      assert.ok(journal.unbroken, "A watch of the judge broke");
      assert.ok(!breaches.length, breaches.join("\n"));
    },
  };
}
