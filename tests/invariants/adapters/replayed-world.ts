/** A sandbox as it was at one moment of its journal. */
import type * as k8s from "@kubernetes/client-node";
import type { KubeObject } from "../../../sdk/kubernetes/client.js";
import type { MachineEvent, SandboxMachine } from "../../../sdk/sandbox/api.js";
import { SECOND } from "../../../sdk/spec/duration.js";
import { CloudLabel } from "../../../sdk/spec/names.js";
import { controllerOf, idOf, nameOf, namespaceOf } from "../model/objects.js";
import type { Machine, Workload, World } from "../model/world.js";
import type { Change, Kind } from "./journal.js";

const decoded = ({ data }: k8s.V1Secret, key: string) => Buffer.from(data?.[key] ?? "", "base64").toString();

export class ReplayedWorld implements World {
  time = 0;
  /** Watches and calls take milliseconds, but a busy host can hold a process up for much longer. */
  readonly lag = 2 * SECOND;
  private readonly objects = new Map<string, Map<string, KubeObject>>();
  /** By name: the last machine that had it. */
  private readonly hosts = new Map<string, { -readonly [Field in keyof Machine]: Machine[Field] }>();
  private readonly tokens = new Set<string>();

  now = () => this.time;
  nodes = () => this.all<k8s.V1Node>("Node");
  node = (name = "") => this.get<k8s.V1Node>("Node", `/${name}`);
  pods = () => this.all<k8s.V1Pod>("Pod");
  podsOn = (node: string) => this.pods().filter(({ spec }) => spec?.nodeName === node);
  podsOf = (key: string) => this.pods().filter((pod) => this.workloadOf(pod)?.key === key);
  volumes = () => this.all<k8s.V1PersistentVolume>("PersistentVolume");
  machines = () => [...this.hosts.values()].filter((it) => it.exists);
  joinTokens = () => this.tokens;

  budgetsIn = (namespace: string) =>
    this.all<k8s.V1PodDisruptionBudget>("PodDisruptionBudget").filter((it) => namespaceOf(it) === namespace);

  hasQuota = (namespace: string) => this.all<KubeObject>("ResourceQuota").some((it) => namespaceOf(it) === namespace);

  welcomeMachines = () =>
    this.all<k8s.V1Secret>("Secret").flatMap((it) => /machine (\S+)/.exec(decoded(it, "description"))?.[1] ?? []);

  machineOf = (node: k8s.V1Node) => {
    const host = this.hosts.get(nameOf(node));
    return host && node.spec?.providerID === host.providerId ? host : undefined;
  };

  machine = (name: string) => this.hosts.get(name);

  workloadOf = (object: Pick<k8s.V1Pod, "metadata">): Workload | undefined => {
    const { kind, name } = controllerOf(object) ?? {};
    if (!kind) return undefined;
    const id = `${namespaceOf(object)}/${name}`;
    const owner = this.get<k8s.V1Deployment>(kind, id);
    return (owner && this.workloadOf(owner)) ?? { key: `${kind} ${id}`, kind, spec: owner?.spec };
  };

  get = <T>(kind: string, id: string) => this.objects.get(kind)?.get(id) as T | undefined;

  apply({ kind, object, removed }: Change) {
    const objects = this.objects.get(kind) ?? new Map<string, KubeObject>();
    this.objects.set(kind, objects);
    if (removed) objects.delete(idOf(object));
    else objects.set(idOf(object), object);
    if (kind === "Secret") this.tokens.add(`${decoded(object, "token-id")}.${decoded(object, "token-secret")}`);
  }

  /** A machine that came and went unseen is known by its name alone, which starts with its pool's. */
  static machineIn(
    { name, zone }: MachineEvent,
    project: string,
    { labels = {}, image }: Partial<SandboxMachine> = {},
  ) {
    const pool = labels[CloudLabel.pool] ?? name.replace(/-[^-]+-[^-]+$/, "");
    const revision = labels[CloudLabel.revision] ?? "";
    const providerId = `gce://${project}/${zone}/${name}`;
    return { name, zone, pool, providerId, revision, image, running: true, exists: true, unreported: false };
  }

  addMachine(machine: Machine) {
    this.hosts.set(machine.name, { ...machine });
  }

  stopMachine(name: string, exists: boolean) {
    Object.assign(this.hosts.get(name) ?? {}, { running: false, exists });
  }

  private all = <T>(kind: Kind) => [...(this.objects.get(kind)?.values() ?? [])] as T[];
}
