import { idOf, workloadOf } from "../engine/model/cluster-view.js";
import { copyPod } from "../engine/model/copy-pod.js";
import { holdsRoom } from "../engine/scheduling/fit.js";
import { isFinished, isServing } from "../engine/workloads/pods.js";
import type { Pod } from "../engine/model/cluster.js";
import type { Volumes } from "./volumes.js";
import type { World } from "./world.js";

/** How a pod's containers behave. */
export interface Conduct {
  /** Default: the simulator's `podStart`. */
  start?: number;
  /** Default: the simulator's `podStop`. */
  stop?: number;
  /** From its start until it succeeds. Default: it runs for ever. */
  run?: number;
  neverReady?: boolean;
  crashLoops?: boolean;
  /** Only one pod of its workload is ready at a time. Another takes over once that one has gone. */
  leaderOnly?: boolean;
}

/** What a node does to the pods on it. */
export interface Kubelet {
  /** It runs, and reaches the API server. */
  up: boolean;
  /** Every pod but those of DaemonSets crash-loops. */
  breaksPods?: boolean;
  /** Added to the start of DaemonSet pods. */
  daemonSetDelay?: number;
}

/** A pod's life, from creation to removal. */
export class Pods {
  /** By node name. */
  readonly kubelets = new Map<string, Kubelet>();
  private readonly uids = new Map<string, string>();
  private readonly conducts = new Map<string, Conduct>();
  private readonly timers = new Map<string, () => void>();

  constructor(
    private readonly world: World,
    private readonly volumes: Volumes,
  ) {
    volumes.freed.on((uid) => this.resume(uid));
  }

  /** By `namespace/name`. */
  named = (id: string) => this.world.view.pods.get(this.uids.get(id) ?? "");

  add(pod: Pod, conduct: Conduct) {
    this.uids.set(idOf(pod), pod.uid);
    this.conducts.set(pod.uid, conduct);
    this.update(pod, {});
  }

  /** Changes the pod, and then lets its kubelet carry on from there. */
  update(pod: Pod, change: Partial<Pod>) {
    this.world.putPod(copyPod(pod, change));
    this.resume(pod.uid);
  }

  delete(pod: Pod, gracePeriod = pod.gracePeriod) {
    if (!holdsRoom(pod) || gracePeriod === 0) return this.remove(pod);
    const deletingAt = this.world.now() + gracePeriod;
    if (deletingAt < (pod.deletingAt ?? Infinity)) this.update(pod, { deletingAt, deletionGrace: gracePeriod });
  }

  remove(pod: Pod) {
    const { leaderOnly } = this.conducts.get(pod.uid) ?? {};
    this.cancel(pod.uid);
    this.uids.delete(idOf(pod));
    this.conducts.delete(pod.uid);
    this.world.removePod(pod);
    this.world.note(`pod ${idOf(pod)} gone`);
    this.volumes.release(pod, this.kubelets.get(pod.node ?? "")?.up ?? false);
    if (leaderOnly) for (const { uid } of this.siblingsOf(pod)) this.resume(uid);
  }

  /** Sets the timer for the pod's next change, if its kubelet is there to make one. */
  resume(uid: string) {
    this.cancel(uid);
    const { view, settings } = this.world;
    const pod = view.pods.get(uid);
    const node = view.nodes.get(pod?.node ?? "");
    const kubelet = node && this.kubelets.get(node.name);
    if (!pod || !node || !kubelet?.up || isFinished(pod)) return;
    const { start = settings.podStart, stop = settings.podStop, ...conduct } = this.conducts.get(uid) ?? {};
    const next = (ms: number, change: () => void) => void this.timers.set(uid, this.world.after(ms, change));

    if (pod.deletingAt !== undefined) {
      return next(Math.min(stop, pod.deletingAt - this.world.now()), () => this.remove(pod));
    }
    if (!this.volumes.attach(pod, node)) return;
    const daemon = pod.owner?.kind === "DaemonSet";
    const crashLooping = Boolean(conduct.crashLoops || (kubelet.breaksPods && !daemon));
    const standsBy = () => conduct.leaderOnly && !isServing(pod) && this.siblingsOf(pod).some((it) => it.ready);
    const ready = !crashLooping && !conduct.neverReady && !standsBy();
    if (pod.phase !== "Running" || pod.ready !== ready || pod.crashLooping !== crashLooping) {
      return next(start + (daemon ? (kubelet.daemonSetDelay ?? 0) : 0), () => {
        if (ready && standsBy()) return this.update(pod, { phase: "Running" });
        this.world.note(
          `pod ${idOf(pod)} ${ready ? "ready" : crashLooping ? "crash-looping" : "unready"} on ${node.name}`,
        );
        this.update(pod, { phase: "Running", ready, crashLooping });
      });
    }
    if (conduct.run === undefined || crashLooping) return;
    next(conduct.run, () => {
      this.world.note(`pod ${idOf(pod)} succeeded`);
      this.update(pod, { phase: "Succeeded", ready: false });
      this.volumes.release(pod, true);
    });
  }

  private siblingsOf = (pod: Pod) =>
    this.world.view.pods.by("workload", workloadOf(pod) ?? "").filter((it) => it.uid !== pod.uid);

  private cancel(uid: string) {
    this.timers.get(uid)?.();
    this.timers.delete(uid);
  }
}
