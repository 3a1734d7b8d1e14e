import assert from "node:assert/strict";
import type { V1Deployment, V1Pod } from "@kubernetes/client-node";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { Annotation } from "../../sdk/spec/names.js";
import { isReady } from "../support/workloads.js";
import { realPool } from "./pool.js";

const DEPLOYMENT = pathOf("deployments", { namespace: "default", name: "app" });

const isReleased = ({ metadata }: V1Pod) => metadata?.annotations?.[Annotation.released] !== undefined;

/** A runner has been stopped just after it released the app's only pod. */
async function interrupted() {
  const pool = await realPool({ nodeCount: 1, drain: { surgeReplicas: true, loadBalancerDelay: "0s" } });
  await pool.serve("app", { replicas: 1, start: 5, budget: { minAvailable: 1 } });
  await pool.rig.kubectl("autoscale", "deployment/app", "--min=1", "--max=1");
  const { metadata } = await pool.rig.client.get<V1Deployment>(DEPLOYMENT);
  const stopping = new AbortController();
  const up = pool.up(1, {}, stopping.signal).catch(() => {});
  const released = await pool.apps.untilPods("app", (pods) => pods.find(isReleased));
  stopping.abort();
  await up;
  return { ...pool, released, generation: metadata?.generation };
}

describe("a released pod on a real node, whose runner has stopped", function () {
  this.timeout("5m");

  it("is evicted by the next runner, and its Deployment under an HPA is never edited", async () => {
    const { up, apps, rig, released, generation } = await interrupted();
    await apps.ready("app", 2);
    await up(1);
    const pods = await apps.pods("app");
    assert.deepEqual([pods.map(isReady), pods.map(isReleased)], [[true], [false]]);
    assert.notEqual(pods[0]?.metadata?.uid, released.metadata?.uid);
    assert.equal((await rig.client.get<V1Deployment>(DEPLOYMENT)).metadata?.generation, generation);
  });

  it("does not outlast a release of the app when the program is reverted", async () => {
    const { up, apps, rig } = await interrupted();
    await rig.kubectl("set", "env", "deployment/app", "RELEASE=2");
    await rig.kubectl("rollout", "status", "deployment/app");
    await up(0);
    const isNew = ({ spec }: V1Pod) => spec?.containers[0]?.env?.some(({ name }) => name === "RELEASE");
    await apps.untilPods(
      "app",
      (pods) => pods.length === 1 && pods.every((it) => isNew(it) && isReady(it) && !isReleased(it)),
    );
  });

  it("is deleted with its Deployment, although no runner comes back", async () => {
    const { apps, rig } = await interrupted();
    await rig.client.delete(DEPLOYMENT);
    await apps.untilPods("app", (pods) => !pods.length);
  });
});
