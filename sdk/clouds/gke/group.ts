/** The managed instance group behind a node pool, through which single machines come and go. */
import { randomUUID } from "node:crypto";
import type { compute_v1 } from "@googleapis/compute/build/v1.js";
import { type Compute, errorOf, lastSegment, type Operation, segmentAfter } from "../gce/compute.js";
import { batched } from "../google/batching.js";
import { ignoring } from "../google/calls.js";
import { refusal } from "../google/errors.js";
import type { NodePool } from "./node-pool.js";

/** An instance that the group has, or means to have. It has an id while it exists, also before it has its capacity. */
export type Managed = compute_v1.Schema$ManagedInstance;

/** However many machines wait, a group of 1,000 is listed about once a second, and a small one almost at once. */
const PAUSE_FOR_EACH_MEMBER = 1;
const PAUSE_BETWEEN_CHANGES = 100;

export const instanceName = ({ name, instance }: Managed) => name ?? lastSegment(instance);

/** The group is still creating it. In a stockout such an instance appears, stops and vanishes. */
export const isBeingCreated = ({ currentAction, instanceStatus }: Managed) =>
  currentAction === "CREATING" && instanceStatus !== "RUNNING";

/** Why the group's last try at creating it failed. It will try again, for ever. */
export function lastFailure(member: Managed) {
  const { errors } = member.lastAttempt ?? {};
  return errors?.errors?.length && (!member.id || isBeingCreated(member)) ? errorOf({ error: errors }) : undefined;
}

export class Group {
  readonly zone: string;
  private readonly which: { project: string; zone: string; instanceGroupManager: string };
  private baseName?: string;

  /** GKE shortens the names of groups, so they are read from its links and never computed. */
  constructor(
    private readonly compute: Compute,
    /** As last read. */
    public pool: NodePool,
    url: string,
  ) {
    this.zone = segmentAfter("zones", url) ?? "";
    this.which = { project: compute.project, zone: this.zone, instanceGroupManager: lastSegment(url) };
  }

  private get api() {
    return this.compute.api.instanceGroupManagers;
  }

  private readonly list = batched(
    async (_: undefined[]): Promise<Managed[]> => {
      const pages = await this.compute
        .pages((pageToken) => this.api.listManagedInstances({ ...this.which, pageToken }))
        .catch(ignoring(404));
      return (pages ?? []).flatMap(({ managedInstances = [] }) => managedInstances);
    },
    ({ length }) => length * PAUSE_FOR_EACH_MEMBER,
  );

  /** A group that has gone has none. */
  members = () => this.list(undefined);

  /** `ending` is the part of its name after the last dash. */
  async member(ending: string) {
    return (await this.members()).find((it) => instanceName(it).endsWith(`-${ending}`));
  }

  async baseInstanceName() {
    return (this.baseName ??= (await this.compute.read(() => this.api.get(this.which))).baseInstanceName ?? undefined);
  }

  /** Resolves once the group has accepted it, which is before it exists. */
  readonly add = batched(
    async (endings: string[]) => {
      const baseName = await this.baseInstanceName();
      // Google refuses the whole request if one name is taken, as it is where an earlier request has landed meanwhile.
      const taken = new Set((await this.members()).map(instanceName));
      const names = [...new Set(endings)].map((ending) => `${baseName}-${ending}`).filter((it) => !taken.has(it));
      const params = {
        ...this.which,
        requestId: randomUUID(),
        requestBody: { instances: names.map((name) => ({ name })) },
      };
      if (names.length) await this.operate(() => this.api.createInstances(params));
    },
    () => PAUSE_BETWEEN_CHANGES,
  );

  /** Waits until the member runs or has failed to. Undefined if it has left the group. */
  async settled(ending: string) {
    const [member] = await this.compute.follow(async () => {
      const it = await this.member(ending);
      return it && isBeingCreated(it) && !lastFailure(it) ? undefined : [it];
    });
    return member;
  }

  private readonly deleteInstances = batched(
    async (names: string[]) => {
      // With the flag, a repeat neither fails nor shrinks the group again.
      const instances = [...new Set(names)].map((name) => `zones/${this.zone}/instances/${name}`);
      const params = {
        ...this.which,
        requestId: randomUUID(),
        requestBody: { instances, skipInstancesOnValidationError: true },
      };
      await this.operate(() => this.api.deleteInstances(params)).catch(ignoring(404));
    },
    () => PAUSE_BETWEEN_CHANGES,
  );

  /** Resolves once it has left. The group would repair an instance that was deleted directly. */
  async remove(member: Managed) {
    const name = instanceName(member);
    await this.deleteInstances(name);
    await this.compute.follow(async () =>
      (await this.members()).some((it) => instanceName(it) === name) ? undefined : true,
    );
  }

  /** Gives up on a member that has failed. Until it has left it may yet appear, so no other failure may be reported. */
  async withdraw(member: Managed) {
    await this.remove(member).catch((error: Error) => {
      throw refusal("unknown", `its group still tries to create ${instanceName(member)}: ${error.message}`, "zone");
    });
  }

  private async operate(request: () => Promise<{ data: Operation }>) {
    const error = errorOf(await this.compute.finish(this.zone, await this.compute.write(request)));
    if (error) throw error;
  }
}
