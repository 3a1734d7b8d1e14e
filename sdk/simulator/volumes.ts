import { machineTypesRefusing } from "../clouds/google/catalogue.js";
import { idOf } from "../engine/model/cluster-view.js";
import { holdsRoom } from "../engine/scheduling/fit.js";
import { selectorOf } from "../engine/scheduling/selector.js";
import type { Node, Pod, Volume } from "../engine/model/cluster.js";
import { Label } from "../spec/names.js";
import { KUBERNETES } from "./settings.js";
import { Signal, type World } from "./world.js";

export interface VolumeSpec {
  /** Default: the zone where its pod first runs. */
  zone?: string;
  /** Its data is on the node where its pod first runs. */
  local?: boolean;
  diskType?: string;
  /** From its pod's end until it is detached. Default: 0. */
  detach?: number;
}

/** A volume that only one node can attach has one name for all its attachments, so that they collide. */
export const attachmentName = ({ name, exclusive }: Volume, node: string) => (exclusive ? name : `${name}@${node}`);

/** The volume provisioner and the attach-detach controller. */
export class Volumes {
  /** A pod that was waiting for a volume may try again. */
  readonly freed = new Signal<[uid: string]>();
  private readonly specs = new Map<string, VolumeSpec>();
  private readonly waiting = new Map<string, Set<string>>();

  constructor(private readonly world: World) {}

  claim(claim: string, spec: VolumeSpec) {
    this.specs.set(claim, spec);
    if (spec.zone && !spec.local) this.provision(claim, { [Label.zone]: spec.zone });
  }

  /** False if a volume is still attached to another node. */
  attach(pod: Pod, node: Node): boolean {
    const { view } = this.world;
    for (const name of pod.claims) this.provision(idOf({ namespace: pod.namespace, name }), node.labels);
    for (const volume of view.volumesOf(pod)) {
      if (volume.local) continue;
      const key = attachmentName(volume, node.name);
      const holder = view.attachments.get(key)?.node;
      if (holder === node.name) continue;
      if (holder !== undefined) {
        this.waiting.set(key, (this.waiting.get(key) ?? new Set<string>()).add(pod.uid));
        return false;
      }
      view.attachments.put({ name: key, node: node.name, volume: volume.name });
      this.world.touch();
    }
    return true;
  }

  /** `unmounted` is false where no kubelet was there to do it. */
  release(pod: Pod, unmounted: boolean) {
    const { view } = this.world;
    for (const volume of view.volumesOf(pod)) {
      const attachment = view.attachments.by("node", pod.node ?? "").find((it) => it.volume === volume.name);
      if (!attachment) continue;
      this.world.after(unmounted ? (this.specs.get(volume.claim)?.detach ?? 0) : KUBERNETES.forcedDetach, () => {
        const users = view.pods.by("node", attachment.node).filter(holdsRoom);
        if (view.attachments.get(attachment.name) !== attachment) return;
        if (users.some((user) => view.volumesOf(user).includes(volume))) return;
        view.attachments.remove(attachment.name);
        this.world.touch();
        this.world.note(`volume ${volume.name} detached from ${attachment.node}`);
        const waiting = this.waiting.get(attachment.name) ?? [];
        this.waiting.delete(attachment.name);
        for (const uid of waiting) this.freed.emit(uid);
      });
    }
  }

  private provision(claim: string, labels: Node["labels"]) {
    const spec = this.specs.get(claim);
    if (!spec || this.world.view.volumes.by("claim", claim).length) return;
    const key = spec.local ? Label.hostname : Label.zone;
    this.world.view.volumes.put({
      name: `pv-${claim.replace("/", "-")}`,
      claim,
      local: spec.local ?? false,
      exclusive: true,
      nodeAffinity: [selectorOf({ [key]: labels[key] ?? "" })],
      unfitMachineTypes: spec.diskType ? machineTypesRefusing(spec.diskType) : undefined,
    });
    this.world.touch();
  }
}
