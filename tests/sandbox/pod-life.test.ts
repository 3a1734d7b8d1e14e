import assert from "node:assert/strict";
import type { V1ObjectMeta, V1PodSpec, V1PodStatus } from "@kubernetes/client-node";
import { nextStep, summarise } from "../../sdk/sandbox/kubelet/pod-life.js";

const RUNNING: V1PodStatus = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
const annotated = (name: string, value: string) => ({ annotations: { [`sandbox.nodepools.internal/${name}`]: value } });
const deleted = (grace: number) => ({ deletionTimestamp: new Date(0), deletionGracePeriodSeconds: grace });

function step(metadata: V1ObjectMeta, status: V1PodStatus = {}, spec: Partial<V1PodSpec> = {}) {
  const pod = summarise({
    metadata,
    status,
    spec: { nodeName: "a", containers: [], restartPolicy: "Always", ...spec },
  });
  assert.ok(pod);
  return nextStep(pod, { arrivedAt: 0, deletedAt: 100_000, podStart: 1000, podStop: 5000, breaksPods: false });
}

describe("a sandbox pod", () => {
  it("gets ready after the start time, or the one that it is annotated with", () => {
    assert.deepEqual(step({}), { at: 1000, action: { phase: "Running", ready: true } });
    assert.equal(step(annotated("start-time", "7s"))?.at, 7000);
    assert.equal(step({}, RUNNING), undefined);
  });

  it("is removed after its stop time or its grace period, whichever is shorter", () => {
    assert.deepEqual(step(deleted(30), RUNNING), { at: 105_000, action: "remove" });
    assert.equal(step(deleted(2), RUNNING)?.at, 102_000);
    assert.equal(step({ ...deleted(30), ...annotated("stop-time", "1h") }, RUNNING)?.at, 130_000);
  });

  it("reports a last phase before its removal if a finalizer holds it", () => {
    const held = { ...deleted(30), finalizers: ["batch.kubernetes.io/job-tracking"] };
    assert.deepEqual(step(held, RUNNING)?.action, { phase: "Failed", ready: false });
    assert.equal(step(held, { phase: "Failed" })?.action, "remove");
  });

  it("succeeds after its run time, unless it would be restarted", () => {
    const finishing = step(annotated("run-time", "2s"), RUNNING, { restartPolicy: "Never" });
    assert.deepEqual(finishing, { at: 3000, action: { phase: "Succeeded", ready: false } });
    assert.equal(step(annotated("run-time", "2s"), RUNNING), undefined);
  });

  it("is unready while an annotation or a readiness gate says so", () => {
    const unready = { phase: "Running", ready: false };
    assert.deepEqual(step(annotated("ready", "false"), RUNNING)?.action, unready);
    assert.deepEqual(step({}, {}, { readinessGates: [{ conditionType: "example.com/routed" }] })?.action, unready);
  });
});
