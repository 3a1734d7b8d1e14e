import type { Machine } from "../../engine/model/cluster.js";
import type { Adoptable, Adoption, MachineRequest, Machines, Owner } from "../../runtime/ports.js";
import type { GkeCloud } from "../../spec/cloud.js";
import { machinePrefix } from "../../spec/names.js";
import type { Template } from "../../spec/node-config.js";
import { Compute, type Instance } from "../gce/compute.js";
import { machineOf, providerIdOf } from "../gce/instance.js";
import { headroomIn, podRangeRoom, shapesIn, tightest } from "../gce/offer.js";
import { googleCatalogue } from "../google/catalogue.js";
import { type Backoff, isUnsettled } from "../google/calls.js";
import { fromThrown, guarded, refusal } from "../google/errors.js";
import { abandonNodePool, adoptNodePool, assertAdoptable, differencesOf } from "./adoption.js";
import { Container } from "./container.js";
import { type Group, instanceName, isBeingCreated, lastFailure, type Managed } from "./group.js";
import { assertAtRest, isAdopted, type NodePool, revisionOf } from "./node-pool.js";
import { NodePools } from "./node-pools.js";

type Place = Pick<Machine, "name" | "zone">;

/** GKE labels each instance with its node pool's name. */
const NODE_POOL_LABEL = "goog-k8s-node-pool-name";
/** In an adopted group, this marks the names that we chose. Those that GKE chose end in just four characters. */
const OUR_MARK = "n";

const endingOf = (name: string) => name.slice(name.lastIndexOf("-") + 1);

/** Members of the instance groups of the GKE node pools that name the pool as their owner. */
export class GkeMachines implements Machines {
  readonly catalogue = googleCatalogue;
  readonly joinsUnaided = true;
  readonly choosesNames = true;
  private readonly compute: Compute;
  private readonly container: Container;
  private readonly nodePools: NodePools;
  /** The machines that a `create` is seeing to, which will say itself how each has ended. */
  private readonly creating = new Set<string>();

  constructor(
    private readonly cloud: GkeCloud,
    private readonly owner: Owner,
    backoff?: Backoff,
  ) {
    this.compute = new Compute(cloud, backoff);
    this.container = new Container(cloud, backoff);
    this.nodePools = new NodePools(this.container, this.compute, owner);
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
      const groups = await this.nodePools.groups();
      const zones = groups.map(({ zone }) => zone);
      const adopted = new Set(groups.flatMap(({ pool }) => (isAdopted(pool) && pool.name) || []));
      const labelled = await Promise.all([
        this.compute.instancesOf(this.owner, zones),
        ...[...adopted].map((name) => this.compute.instancesLabelled(NODE_POOL_LABEL, name, zones)),
      ]);
      const instances = new Map(labelled.flat().map((it) => [it.id, it]));
      const machinesIn = async (group: Group) => {
        const machines = (await group.members()).map(async (member) => {
          if (isBeingCreated(member) && (!lastFailure(member) || isCreating(this.nameOf(group, member)))) return [];
          const instance = instances.get(member.id);
          if (instance) return this.made(group, member, instance);
          // The list of instances lags, and an old node pool's may lack the label.
          return member.id && !isAdopted(group.pool) ? [] : this.describe(group, member);
        });
        return (await Promise.all(machines)).flat();
      };
      return (await Promise.all(groups.map(machinesIn))).flat();
    });
  }

  get(place: Place): Promise<Machine | undefined> {
    return guarded(async () => {
      const isCreating = this.creatingSinceNow();
      const found = await this.find(place);
      if (!found) return undefined;
      const { group, member } = found;
      if (!isBeingCreated(member)) return this.describe(group, member);
      const settled = isCreating(place.name) ? undefined : await group.settled(endingOf(instanceName(member)));
      return settled && this.describe(group, settled);
    });
  }

  delete(machine: Machine): Promise<void> {
    return guarded(async () => {
      const found = await this.find(machine);
      // A member that does not run is no other machine, and its group would go on trying to make it one.
      if (found && (!found.member.id || isBeingCreated(found.member) || found.member.id === machine.id)) {
        assertAtRest(found.group.pool);
        await found.group.remove(found.member);
      }
      await this.nodePools.sweep();
    });
  }

  shapes(zone: string) {
    return guarded(() => shapesIn(this.compute, zone));
  }

  headroom(zone: string, template: Template) {
    return guarded(async () =>
      tightest([
        await headroomIn(this.compute, zone, template),
        podRangeRoom(await this.container.cluster(), template),
      ]),
    );
  }

  inspect(providerIds: readonly string[], template: Template): Promise<Adoptable[]> {
    return guarded(async () =>
      (await this.nodePoolsOf(providerIds)).flatMap(({ pool, members }) => {
        const { machineType, spot, accelerators } = pool.config ?? {};
        const gpus = accelerators?.map((it) => ({
          type: it.acceleratorType ?? "",
          count: Number(it.acceleratorCount),
        }));
        const nodeConfig = { machineType: machineType ?? "", spot: spot ?? undefined, guestAccelerators: gpus };
        const found = { nodeConfig, version: pool.version ?? undefined, differences: differencesOf(pool, template) };
        return members.map((providerId) => ({ providerId, ...found }));
      }),
    );
  }

  adopt(adoptions: readonly Adoption[]): Promise<void> {
    return guarded(async () => {
      const revisions = new Map(adoptions.map(({ providerId, revision }) => [providerId, revision]));
      for (const { pool, members } of await this.nodePoolsOf([...revisions.keys()]))
        await adoptNodePool(this.container, pool, this.owner, revisions.get(members[0] ?? "") ?? "");
    });
  }

  abandon(): Promise<void> {
    return guarded(async () => {
      await this.nodePools.sweep();
      for (const pool of await this.nodePools.ours()) await abandonNodePool(this.container, pool);
    });
  }

  /** Throws unless these are all the machines of some node pools that may be adopted. */
  private async nodePoolsOf(providerIds: readonly string[]) {
    const unfound = new Set(providerIds);
    const found: { pool: NodePool; members: string[] }[] = [];
    for (const pool of await this.container.nodePools()) {
      const groups = this.nodePools.groupsOf(pool);
      const lists = await Promise.all(
        groups.map(async (group) => (await group.members()).map((it) => this.providerIdOf(group, it))),
      );
      const members = lists.flat();
      const others = members.filter((id) => !unfound.delete(id));
      if (others.length === members.length) continue;
      assertAdoptable(pool, this.owner);
      if (others.length)
        throw refusal(
          "invalid",
          `GKE node pool ${pool.name} is adopted whole, and ${others[0]} is not among the selected nodes`,
        );
      found.push({ pool, members });
    }
    const [stranger] = unfound;
    if (stranger) throw refusal("invalid", `${stranger} is in no node pool of cluster ${this.cloud.cluster}`);
    return found;
  }

  private async make(request: MachineRequest): Promise<Machine> {
    const { name } = request;
    const endingIn = ({ pool }: Group) => (isAdopted(pool) ? OUR_MARK : "") + endingOf(name);
    const add = (group: Group) =>
      group.add(endingIn(group)).catch(async (error: unknown) => {
        // An earlier request for it may have landed meanwhile.
        const [member] = await this.compute.follow(async () => [await group.member(endingIn(group))]);
        if (!member) throw error;
      });
    const earlier = await this.find(request);
    const group = earlier?.group ?? (await this.nodePools.withGroup(request, add));

    const member = await group.settled(endingIn(group));
    if (member?.id && !isBeingCreated(member)) return this.describe(group, member);
    if (member) await group.withdraw(member);
    const error = member && lastFailure(member);
    if (error && !isUnsettled(error)) throw error;
    // Nothing is left, so the outcome is known, and it is safe to look elsewhere.
    throw refusal("stockout", error?.message ?? `${name} was taken back as soon as it was created`, "zone");
  }

  private async find({ name, zone }: Place) {
    for (const group of await this.nodePools.groups()) {
      const members = group.zone === zone ? await group.members() : [];
      const member = members.find((it) => this.nameOf(group, it) === name);
      if (member) return { group, member };
    }
    return undefined;
  }

  /** What a read shows of a machine may be older than the end of its `create`. */
  private creatingSinceNow() {
    const atStart = new Set(this.creating);
    return (name: string) => atStart.has(name) || this.creating.has(name);
  }

  /** A machine that was there when its node pool was adopted keeps its instance's name. */
  private nameOf({ pool }: Group, member: Managed) {
    const ending = endingOf(instanceName(member));
    const prefix = machinePrefix(this.owner.pool, this.owner.id);
    if (!isAdopted(pool)) return prefix + ending;
    return ending.length === 5 && ending.startsWith(OUR_MARK) ? prefix + ending.slice(1) : instanceName(member);
  }

  private providerIdOf = ({ zone }: Group, member: Managed) =>
    providerIdOf(this.cloud.project, zone, instanceName(member));

  private async describe(group: Group, member: Managed) {
    const exists = member.id && !isBeingCreated(member);
    const instance = exists ? await this.compute.instance(group.zone, instanceName(member)) : undefined;
    return instance ? this.made(group, member, instance) : this.unmade(group, member);
  }

  private made(group: Group, member: Managed, instance: Instance): Machine {
    const { id, state, createdAt } = machineOf(this.cloud.project, instance);
    const isStopped = member.currentAction === "DELETING" || isBeingCreated(member);
    return { ...this.unmade(group, member), id, createdAt, state: isStopped ? "stopped" : state };
  }

  /** A member that has failed, or is being repaired, shows as stopped, so that the engine deletes it from its group. */
  private unmade(group: Group, member: Managed): Machine {
    const { zone, pool } = group;
    return {
      name: this.nameOf(group, member),
      nodeName: instanceName(member),
      id: member.id ?? `unmade-${instanceName(member)}`,
      zone,
      providerId: this.providerIdOf(group, member),
      revision: revisionOf(pool),
      machineType: pool.config?.machineType ?? "",
      spot: Boolean(pool.config?.spot || pool.config?.preemptible),
      state: "stopped",
      createdAt: Date.now(),
    };
  }
}
