/** What a kubelet does next with one pod. No container runs: a pod's life is a series of waits. */
import type { V1Pod, V1PodStatus } from "@kubernetes/client-node";
import { parseDuration, SECOND } from "../../spec/duration.js";
import { GROUP } from "../../spec/names.js";
import type { Delays } from "../timings.js";

/** The little that is kept of a pod. Undefined until it has a node. */
export function summarise({ metadata = {}, spec, status = {} }: V1Pod) {
  if (!spec?.nodeName) return undefined;
  const annotation = (name: string) => metadata.annotations?.[`sandbox.${GROUP}/${name}`] ?? "";
  const holds = (type: string) => status.conditions?.some((it) => it.type === type && it.status === "True") ?? false;
  const nameAndImage = ({ name, image = "" }: { name: string; image?: string }) => ({ name, image });
  return {
    uid: metadata.uid ?? "",
    path: `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`,
    node: spec.nodeName,
    daemon: metadata.ownerReferences?.some(({ kind }) => kind === "DaemonSet") ?? false,
    containers: spec.containers.map(nameAndImage),
    phase: status.phase,
    ready: holds("Ready"),
    canBeReady: annotation("ready") !== "false" && (spec.readinessGates ?? []).every((it) => holds(it.conditionType)),
    hasFinalizers: Boolean(metadata.finalizers?.length),
    /** In seconds, once it is being deleted. */
    grace: metadata.deletionTimestamp ? (metadata.deletionGracePeriodSeconds ?? 0) : undefined,
    startTime: parseDuration(annotation("start-time")),
    stopTime: parseDuration(annotation("stop-time")),
    runTime: spec.restartPolicy === "Always" ? undefined : parseDuration(annotation("run-time")),
  };
}
export type PodSummary = NonNullable<ReturnType<typeof summarise>>;

export interface Circumstances extends Pick<Delays, "podStart" | "podStop"> {
  arrivedAt: number;
  deletedAt: number;
  /** The machine's image keeps all but DaemonSet pods from getting ready. */
  breaksPods: boolean;
}

export type Report = { phase: "Running" | "Succeeded" | "Failed"; ready: boolean };

/** What to do, and not before when. */
export type Step = { at: number; action: Report | "remove" };

export function nextStep(pod: PodSummary, around: Circumstances): Step | undefined {
  const finished = pod.phase === "Succeeded" || pod.phase === "Failed";
  if (pod.grace !== undefined) {
    const at = finished ? 0 : around.deletedAt + Math.min(pod.stopTime ?? around.podStop, pod.grace * SECOND);
    // Such a pod outlasts its removal, and the Job controller waits for its last phase.
    if (pod.hasFinalizers && !finished) return { at, action: { phase: "Failed", ready: false } };
    return pod.grace > 0 ? { at, action: "remove" } : undefined;
  }
  if (finished) return undefined;

  const broken = around.breaksPods && !pod.daemon;
  const running: Report = { phase: "Running", ready: pod.canBeReady && !broken };
  const startedAt = around.arrivedAt + (pod.startTime ?? around.podStart);
  if (pod.phase !== "Running") return { at: startedAt, action: running };
  if (pod.ready !== running.ready) return { at: 0, action: running };
  if (pod.runTime === undefined || broken) return undefined;
  return { at: startedAt + pod.runTime, action: { phase: "Succeeded", ready: false } };
}

export function podStatus(pod: PodSummary, { phase, ready }: Report, arrivedAt: number): V1PodStatus {
  const now = new Date();
  const startedAt = new Date(arrivedAt);
  const running = phase === "Running";
  const exit = phase === "Succeeded" ? { exitCode: 0, reason: "Completed" } : { exitCode: 143, reason: "Error" };
  const state = running ? { running: { startedAt } } : { terminated: { ...exit, startedAt, finishedAt: now } };
  const readiness = { status: ready ? "True" : "False", lastTransitionTime: now };
  return {
    phase,
    startTime: startedAt,
    conditions: [
      { type: "Initialized", status: "True", lastTransitionTime: startedAt },
      { type: "ContainersReady", ...readiness },
      { type: "Ready", ...readiness },
    ],
    containerStatuses: pod.containers.map((it) => ({
      ...it,
      imageID: "",
      ready,
      started: running,
      restartCount: 0,
      state,
    })),
  };
}
