/** The managed instance group behind a node pool, through which single machines come and go. */
import { randomUUID } from "node:crypto";
import type { compute_v1 } from "@googleapis/compute/build/v1.js";
import { type Compute, errorOf, lastSegment, type Operation, segmentAfter } from "../gce/compute.js";
import { ignoring } from "../google/calls.js";
import { refusal } from "../google/errors.js";
import type { NodePool } from "./node-pool.js";

/** An instance that the group has, or means to have. It has an id only while it exists. */
export type Managed = compute_v1.Schema$ManagedInstance;

export const instanceName = ({ name, instance }: Managed) => name ?? lastSegment(instance);

/** The end of a name, which a machine and its instance share. */
export const suffixOf = (name: string) => name.slice(name.lastIndexOf("-") + 1);

/** Why the group's last try at creating it failed. It will try again, for ever. */
export function lastFailure({ id, lastAttempt }: Managed) {
  return !id && lastAttempt?.errors?.errors?.length ? errorOf({ error: lastAttempt.errors }) : undefined;
}

export class Group {
  readonly zone: string;
  private readonly which: { project: string; zone: string; instanceGroupManager: string };

  /** GKE shortens the names of groups, so they are read from its links and never computed. */
  constructor(
    private readonly compute: Compute,
    readonly pool: NodePool,
    url: string,
  ) {
    this.zone = segmentAfter("zones", url) ?? "";
    this.which = { project: compute.project, zone: this.zone, instanceGroupManager: lastSegment(url) };
  }

  private get api() {
    return this.compute.api.instanceGroupManagers;
  }

  async baseInstanceName() {
    return (await this.compute.read(() => this.api.get(this.which))).baseInstanceName;
  }

  /** A group that has gone has none. */
  async members(): Promise<Managed[]> {
    const pages = await this.compute
      .pages((pageToken) => this.api.listManagedInstances({ ...this.which, pageToken }))
      .catch(ignoring(404));
    return (pages ?? []).flatMap(({ managedInstances = [] }) => managedInstances);
  }

  async member(suffix: string) {
    return (await this.members()).find((it) => suffixOf(instanceName(it)) === suffix);
  }

  /** Resolves once the group has accepted it, which is before it exists. */
  async add(suffix: string) {
    const instances = [{ name: `${await this.baseInstanceName()}-${suffix}` }];
    const params = { ...this.which, requestId: randomUUID(), requestBody: { instances } };
    await this.operate(() => this.api.createInstances(params));
  }

  /** Waits until the member exists or has failed to. Undefined if it has left the group. */
  async settled(suffix: string) {
    const [member] = await this.compute.follow(async () => {
      const it = await this.member(suffix);
      return it && !it.id && it.currentAction === "CREATING" && !lastFailure(it) ? undefined : [it];
    });
    return member;
  }

  /** Resolves once it has left. The group would repair an instance that was deleted directly. */
  async remove(member: Managed) {
    const name = instanceName(member);
    // With the flag, a repeat neither fails nor shrinks the group again.
    const requestBody = { instances: [`zones/${this.zone}/instances/${name}`], skipInstancesOnValidationError: true };
    const params = { ...this.which, requestId: randomUUID(), requestBody };
    await this.operate(() => this.api.deleteInstances(params)).catch(ignoring(404));
    await this.compute.follow(async () => ((await this.member(suffixOf(name))) ? undefined : true));
  }

  /** Gives up on a member that has failed. Until it has left it may yet appear, so no other failure may be reported. */
  async abandon(member: Managed) {
    await this.remove(member).catch((error: Error) => {
      throw refusal("unknown", `its group still tries to create ${instanceName(member)}: ${error.message}`, "zone");
    });
  }

  private async operate(request: () => Promise<{ data: Operation }>) {
    const error = errorOf(await this.compute.finish(this.zone, await this.compute.write(request)));
    if (error) throw error;
  }
}

export const groupsOf = (compute: Compute, pool: NodePool) =>
  (pool.instanceGroupUrls ?? []).map((url) => new Group(compute, pool, url));
