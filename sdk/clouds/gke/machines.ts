import type { Machine } from "../../engine/model/cluster.js";
import type { MachineRequest, Machines, Owner } from "../../runtime/ports.js";
import type { GkeCloud } from "../../spec/cloud.js";
import { CloudLabel, machinePrefix } from "../../spec/names.js";
import type { Template } from "../../spec/node-config.js";
import { Compute, type Instance } from "../gce/compute.js";
import { machineOf, providerIdOf } from "../gce/instance.js";
import { headroomIn, shapesIn } from "../gce/offer.js";
import { googleCatalogue } from "../google/catalogue.js";
import { type Backoff, isUnsettled } from "../google/calls.js";
import { fromThrown, guarded, refusal } from "../google/errors.js";
import { Container } from "./container.js";
import { type Group, instanceName, lastFailure, type Managed, suffixOf } from "./group.js";
import { assertAtRest } from "./node-pool.js";
import { NodePools } from "./node-pools.js";

type Place = Pick<Machine, "name" | "zone">;

/** Members of the instance groups of GKE node pools, which belong to the pool whose id they carry as a label. */
export class GkeMachines implements Machines {
  readonly catalogue = googleCatalogue;
  readonly joinsUnaided = true;
  private readonly compute: Compute;
  private readonly nodePools: NodePools;
  /** The machines that a `create` is seeing to, which will say itself how each has ended. */
  private readonly creating = new Set<string>();

  constructor(
    private readonly cloud: GkeCloud,
    private readonly owner: Owner,
    backoff?: Backoff,
  ) {
    this.compute = new Compute(cloud, backoff);
    this.nodePools = new NodePools(new Container(cloud, backoff), this.compute, owner);
  }

  create(request: MachineRequest): Promise<Machine> {
    const work = async () => {
      this.creating.add(request.name);
      try {
        return await this.make(request);
      } catch (error) {
        if (!isUnsettled(fromThrown(error))) await this.nodePools.sweep();
        throw error;
      } finally {
        this.creating.delete(request.name);
      }
    };
    return guarded(work);
  }

  list(): Promise<Machine[]> {
    return guarded(async () => {
      const isCreating = this.creatingSinceNow();
      const [groups, labelled] = await Promise.all([this.nodePools.groups(), this.compute.instancesOf(this.owner)]);
      const instances = new Map(labelled.map((it) => [it.id, it]));
      const machinesIn = async (group: Group) =>
        (await group.members()).flatMap((member) => {
          const instance = instances.get(member.id);
          if (instance) return this.made(group, member, instance);
          const isOnItsWay = member.id || (member.currentAction === "CREATING" && !lastFailure(member));
          return isOnItsWay || isCreating(this.nameOf(member)) ? [] : this.unmade(group, member);
        });
      return (await Promise.all(groups.map(machinesIn))).flat();
    });
  }

  get(place: Place): Promise<Machine | undefined> {
    return guarded(async () => {
      const isCreating = this.creatingSinceNow();
      const found = await this.find(place);
      if (!found || (!found.member.id && isCreating(place.name))) return undefined;
      const member = found.member.id ? found.member : await found.group.settled(suffixOf(place.name));
      return member && this.describe(found.group, member);
    });
  }

  delete(machine: Machine): Promise<void> {
    return guarded(async () => {
      const found = await this.find(machine);
      // A member without an instance is no other machine, and its group would go on trying to make it one.
      if (found && (found.member.id ?? machine.id) === machine.id) {
        assertAtRest(found.group.pool);
        await found.group.remove(found.member);
      }
      await this.nodePools.sweep();
    });
  }

  shapes(zone: string) {
    return guarded(() => shapesIn(this.compute, zone));
  }

  headroom(zone: string, { nodeConfig }: Template) {
    return guarded(() => headroomIn(this.compute, zone, nodeConfig));
  }

  private async make(request: MachineRequest): Promise<Machine> {
    const { name } = request;
    const suffix = suffixOf(name);
    const add = (group: Group) =>
      group.add(suffix).catch(async (error: unknown) => {
        // An earlier request for it may have landed meanwhile.
        const [member] = await this.compute.follow(async () => [await group.member(suffix)]);
        if (!member) throw error;
      });
    const group = (await this.find(request))?.group ?? (await this.nodePools.withGroup(request, add));

    const member = await group.settled(suffix);
    if (member?.id) return this.compute.follow(() => this.describe(group, member));
    if (member) await group.abandon(member);
    const error = member && lastFailure(member);
    if (error && !isUnsettled(error)) throw error;
    // Nothing is left, so the outcome is known, and it is safe to look elsewhere.
    throw refusal("stockout", error?.message ?? `${name} was taken back as soon as it was created`, "zone");
  }

  private async find({ name, zone }: Place) {
    for (const group of await this.nodePools.groups()) {
      const member = group.zone === zone ? await group.member(suffixOf(name)) : undefined;
      if (member && this.nameOf(member) === name) return { group, member };
    }
    return undefined;
  }

  /** What a read shows of a machine may be older than the end of its `create`. */
  private creatingSinceNow() {
    const atStart = new Set(this.creating);
    return (name: string) => atStart.has(name) || this.creating.has(name);
  }

  private nameOf(member: Managed) {
    return machinePrefix(this.owner.pool, this.owner.id) + suffixOf(instanceName(member));
  }

  private async describe(group: Group, member: Managed) {
    const instance = member.id ? await this.compute.instance(group.zone, instanceName(member)) : undefined;
    return instance ? this.made(group, member, instance) : this.unmade(group, member);
  }

  private made(group: Group, member: Managed, instance: Instance): Machine {
    const { id, state, createdAt } = machineOf(this.cloud.project, instance);
    return {
      ...this.unmade(group, member),
      id,
      createdAt,
      state: member.currentAction === "DELETING" ? "stopped" : state,
    };
  }

  /** A member that has failed, or is being repaired, shows as stopped, so that the engine deletes it from its group. */
  private unmade({ zone, pool: { config } }: Group, member: Managed): Machine {
    const createdAt = Date.now();
    return {
      name: this.nameOf(member),
      id: member.id ?? `unmade-${instanceName(member)}`,
      zone,
      providerId: providerIdOf(this.cloud.project, zone, instanceName(member)),
      revision: config?.resourceLabels?.[CloudLabel.revision] ?? "",
      machineType: config?.machineType ?? "",
      spot: config?.spot ?? false,
      state: "stopped",
      createdAt,
    };
  }
}
