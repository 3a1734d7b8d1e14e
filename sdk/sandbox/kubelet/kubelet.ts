/** One machine's kubelet: it boots, registers its node, and keeps that node Ready. */
import { setTimeout as delay } from "node:timers/promises";
import { ignoring, KubeClient } from "../../kubernetes/client.js";
import { MINUTE, SECOND } from "../../spec/duration.js";
import { messageOf } from "../../spec/errors.js";
import { type ClusterIdentity, renderKubeconfig } from "../control-plane/credentials.js";
import type { Instance, NodeSettings } from "../google/instance.js";
import { healthyStatus, nodeFor, readJoinSettings } from "./node.js";

/** These three are the defaults of the real kubelet and of `kubeadm join`. */
const LEASE_DURATION = 40 * SECOND;
const RENEW_EVERY = 10 * SECOND;
const JOIN_TIMEOUT = 5 * MINUTE;
const JOIN_RETRY = SECOND;

export const STRATEGIC_MERGE = "application/strategic-merge-patch+json";

export interface NodeState {
  name: string;
  uid: string;
  ready: boolean;
}

/** What all kubelets share. */
export interface Surroundings {
  client: KubeClient;
  identity: ClusterIdentity;
  node(name: string): NodeState | undefined;
  /** Called when a kubelet gains contact with the API server. */
  onContact(name: string): void;
}

export class Kubelet {
  joinError?: string;
  private settings?: NodeSettings;
  private partitioned = false;
  private readonly power = new AbortController();

  constructor(
    readonly instance: Instance,
    private readonly around: Surroundings,
  ) {}

  get inContact() {
    return this.settings !== undefined && !this.partitioned && !this.power.signal.aborted;
  }

  /** Resolves when the machine is powered off, or has given up on joining. */
  async run(bootTime: number) {
    try {
      await this.pause(bootTime);
      this.settings = await this.join();
      this.joinError = undefined;
      this.around.onContact(this.instance.name);
      for (;;) {
        await this.heartbeat();
        await this.pause(RENEW_EVERY);
      }
    } catch (error) {
      if (!this.power.signal.aborted) this.joinError = messageOf(error);
    }
  }

  powerOff() {
    this.power.abort();
  }

  async partition(cut: boolean) {
    this.partitioned = cut;
    if (cut) return;
    await this.heartbeat();
    this.around.onContact(this.instance.name);
  }

  /** Like the real kubelet, it does not bring back a Node that someone has deleted. */
  async heartbeat() {
    const node = this.around.node(this.instance.name);
    if (!node || !this.inContact) return;
    const { name, uid } = node;
    try {
      await this.around.client.apply(`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`, {
        apiVersion: "coordination.k8s.io/v1",
        kind: "Lease",
        metadata: { name, ownerReferences: [{ apiVersion: "v1", kind: "Node", name, uid }] },
        spec: {
          holderIdentity: name,
          leaseDurationSeconds: LEASE_DURATION / SECOND,
          renewTime: new Date().toISOString().replace("Z", "000Z"),
        },
      });
      if (!node.ready && this.settings) await this.postStatus(this.settings);
    } catch (error) {
      console.error(`The heartbeat of ${name} failed: ${messageOf(error)}`);
    }
  }

  private pause(ms: number) {
    return delay(Math.max(0, ms), undefined, { signal: this.power.signal });
  }

  private postStatus(settings: NodeSettings) {
    return this.around.client.request("PATCH", `/api/v1/nodes/${this.instance.name}/status`, {
      contentType: STRATEGIC_MERGE,
      body: { status: healthyStatus(this.instance, settings) },
    });
  }

  private async join(): Promise<NodeSettings> {
    const { instance } = this;
    if (instance.image?.includes("never-joins")) throw new Error("Its image never joins.");
    const settings: NodeSettings & { token?: string } = instance.managed ?? this.settingsFromMetadata();

    const deadline = Date.now() + JOIN_TIMEOUT;
    for (;;) {
      try {
        await this.register(settings, settings.token);
        return settings;
      } catch (error) {
        if (Date.now() > deadline) throw error;
        this.joinError = messageOf(error);
        await this.pause(JOIN_RETRY);
      }
    }
  }

  private settingsFromMetadata() {
    const { identity } = this.around;
    const settings = readJoinSettings(this.instance);
    // Whatever its metadata says, a machine contacts no API server but the sandbox's.
    for (const field of ["apiServer", "caCertHash"] as const) {
      if (settings[field] !== identity[field]) throw new Error(`Its ${field} is not that of the sandbox's cluster.`);
    }
    return settings;
  }

  /** A machine of GKE's has no token, as the cluster knows it already. */
  private async register(settings: NodeSettings, token?: string) {
    if (this.partitioned) throw new Error("It is cut off from the API server.");
    const { identity, client: shared } = this.around;
    const client = token ? new KubeClient({ kubeconfig: renderKubeconfig(identity, token) }) : shared;
    try {
      const created = await client.post("/api/v1/nodes", nodeFor(this.instance, settings)).catch(ignoring(409));
      // The real kubelet also takes over a Node that has its name.
      if (!created) await this.postStatus(settings);
    } finally {
      if (token) await client.close();
    }
  }
}
