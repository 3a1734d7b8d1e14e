/** Takes every pod of the cluster through its life, from one watch. */
import type { V1Pod } from "@kubernetes/client-node";
import pLimit from "p-limit";
import { ignoring, type KubeClient } from "../../kubernetes/client.js";
import { inform } from "../../kubernetes/informer.js";
import { DAY, SECOND } from "../../spec/duration.js";
import { messageOf } from "../../spec/errors.js";
import type { Delays } from "../timings.js";
import { type Kubelet, STRATEGIC_MERGE } from "./kubelet.js";
import { nextStep, podStatus, type PodSummary, type Step, summarise } from "./pod-life.js";

/** Each request in flight needs a connection, and a thousand pods can fall due together. */
const WRITES_AT_ONCE = 16;
const RETRY = SECOND;

interface Worker extends Pick<Delays, "podStart" | "podStop"> {
  pod: PodSummary;
  arrivedAt: number;
  deletedAt: number;
  timer?: NodeJS.Timeout;
  busy?: boolean;
}

export class PodWorkers {
  private readonly workers = new Map<string, Worker>();
  private readonly limit = pLimit(WRITES_AT_ONCE);

  constructor(
    private readonly client: KubeClient,
    private readonly delays: Delays,
    private readonly kubeletOf: (node: string) => Kubelet | undefined,
  ) {}

  async start() {
    await inform<V1Pod, PodSummary>(this.client, {
      path: "/api/v1/pods",
      query: { fieldSelector: "spec.nodeName!=" },
      convert: summarise,
      onChange: (pod, before) => (pod ? this.observe(pod) : before && this.forget(before)),
    });
  }

  /** Catches up on a node whose kubelet was out of contact. */
  resume(node: string) {
    for (const worker of this.workers.values()) if (worker.pod.node === node) this.schedule(worker);
  }

  private observe(pod: PodSummary) {
    const { podStart, podStop } = this.delays;
    const worker = this.workers.get(pod.uid) ?? { pod, podStart, podStop, arrivedAt: Date.now(), deletedAt: Infinity };
    if (pod.grace !== undefined && worker.deletedAt === Infinity) {
      Object.assign(worker, { podStop, deletedAt: Date.now() });
    }
    worker.pod = pod;
    this.workers.set(pod.uid, worker);
    this.schedule(worker);
  }

  private forget({ uid }: PodSummary) {
    clearTimeout(this.workers.get(uid)?.timer);
    this.workers.delete(uid);
  }

  private stepOf(worker: Worker): Step | undefined {
    const kubelet = this.kubeletOf(worker.pod.node);
    if (!kubelet?.inContact || !this.workers.has(worker.pod.uid)) return undefined;
    return nextStep(worker.pod, { ...worker, breaksPods: kubelet.instance.image?.includes("breaks-pods") ?? false });
  }

  private schedule(worker: Worker, notBefore = 0) {
    clearTimeout(worker.timer);
    const step = worker.busy ? undefined : this.stepOf(worker);
    if (!step) return;
    const wait = Math.max(0, step.at - Date.now(), notBefore - Date.now());
    worker.timer = setTimeout(() => void this.work(worker), Math.min(wait, DAY));
  }

  private async work(worker: Worker) {
    const { pod } = worker;
    worker.busy = true;
    const wrote = await this.limit(() => this.act(worker)).catch((error: unknown) => {
      console.error(messageOf(error));
      return true;
    });
    worker.busy = false;
    // The watch shows a write well before the retry is due, and so cancels it.
    this.schedule(worker, wrote && worker.pod === pod ? Date.now() + RETRY : 0);
  }

  /** Decides again, as the pod may have changed while it stood in line. */
  private async act(worker: Worker): Promise<boolean> {
    const step = this.stepOf(worker);
    if (!step || step.at > Date.now()) return false;
    const { path, uid } = worker.pod;
    const write =
      step.action === "remove"
        ? this.client.delete(path, { gracePeriodSeconds: 0, preconditions: { uid } })
        : this.client.request("PATCH", `${path}/status`, {
            contentType: STRATEGIC_MERGE,
            body: { metadata: { uid }, status: podStatus(worker.pod, step.action, worker.arrivedAt) },
          });
    await write.catch(ignoring(404, 409));
    return true;
  }
}
