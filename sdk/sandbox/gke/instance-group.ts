/** A managed instance group: it keeps an instance for each of its members, however often that fails or is deleted. */
import { randomBytes } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { ApiError, type OperationError } from "../google/errors.js";
import type { MachineStore } from "../google/machine-store.js";
import { CLUSTER, instancePath, link, nextId, zonePath } from "../google/names.js";
import { instanceIn, type NodePoolSpec } from "./node-pool.js";

/** How often a group looks at a member, and so how soon it retries or repairs. */
const PERIOD = 250;

interface Member {
  /** Orders the pages of a list. */
  id: string;
  name: string;
  action: "CREATING" | "RECREATING" | "NONE" | "DELETING";
  error?: OperationError;
}

export class InstanceGroup {
  readonly id = nextId();
  readonly baseInstanceName: string;
  readonly name: string;
  readonly path: string;
  private readonly members = new Map<string, Member>();

  constructor(
    private readonly store: MachineStore,
    private readonly pool: NodePoolSpec,
    readonly zone: string,
  ) {
    this.baseInstanceName = `gke-${CLUSTER}-${pool.name.slice(0, 16)}-${randomBytes(4).toString("hex")}`;
    this.name = `${this.baseInstanceName}-grp`;
    this.path = `${zonePath(zone)}/instanceGroupManagers/${this.name}`;
  }

  has = (name: string) => this.members.has(name);

  add(name: string) {
    const member: Member = { id: nextId(), name, action: "CREATING" };
    this.members.set(name, member);
    void this.keep(member);
  }

  /** Resolves once it has left the group. */
  async remove(name: string) {
    const member = this.members.get(name);
    if (!member) return;
    member.action = "DELETING";
    const instance = this.store.get(this.zone, name);
    if (instance) await this.store.delete(instance);
    if (this.members.get(name) === member) this.members.delete(name);
  }

  async clear() {
    await Promise.all([...this.members.keys()].map((name) => this.remove(name)));
  }

  render() {
    const { id, name, baseInstanceName } = this;
    const actions = [...this.members.values()].map(({ action }) => action);
    return {
      ...{ kind: "compute#instanceGroupManager", id, name, baseInstanceName },
      selfLink: link(this.path),
      zone: link(zonePath(this.zone)),
      targetSize: actions.filter((action) => action !== "DELETING").length,
      status: { isStable: actions.every((action) => action === "NONE") },
      listManagedInstancesResults: "PAGINATED",
      instanceLifecyclePolicy: { defaultActionOnFailure: "REPAIR" },
    };
  }

  /** Each with the id by which it is paged. */
  renderMembers() {
    return [...this.members.values()].map(({ id, name, action, error }) => {
      const instance = this.store.get(this.zone, name);
      const errors = error && [{ code: error.code, message: error.message, errorDetails: error.errorDetails }];
      const shown = {
        name,
        instance: link(instancePath({ zone: this.zone, name })),
        id: instance?.id,
        instanceStatus: instance?.status,
        currentAction: action === "NONE" && !instance ? "RECREATING" : action,
        lastAttempt: errors && { errors: { errors } },
      };
      return { id, shown };
    });
  }

  private async keep(member: Member) {
    const isWanted = () => member.action !== "DELETING";
    for (; isWanted(); await delay(PERIOD)) {
      const instance = this.store.get(this.zone, member.name);
      if (instance?.status === "TERMINATED") await this.store.delete(instance);
      if (instance) continue;
      if (member.action === "NONE") member.action = "RECREATING";
      member.error = await this.attempt(member.name);
      if (!member.error && isWanted()) member.action = "NONE";
    }
  }

  /** Nobody waits for a group's own request, so even an HTTP error shows only as its last attempt. */
  private async attempt(name: string): Promise<OperationError | undefined> {
    try {
      return await this.store.create(instanceIn(this.pool, this.zone, name)).outcome;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      return {
        status: error.status,
        code: error.reason.replace(/[A-Z]/g, "_$&").toUpperCase(),
        message: error.message,
      };
    }
  }
}
