/** One owner's node pools: each is made, empty, for its first machine, and deleted after its last. */
import pLimit, { type LimitFunction } from "p-limit";
import type { MachineRequest, Owner } from "../../runtime/ports.js";
import type { Compute } from "../gce/compute.js";
import { refusal } from "../google/errors.js";
import type { Container } from "./container.js";
import { type Group, groupsOf } from "./group.js";
import { assertAtRest, assertUsable, isOwnedBy, type NodePool, nodePoolName, nodePoolOf } from "./node-pool.js";

export class NodePools {
  /** By name: the calls that need a node pool, and a lock on its creation and deletion. */
  private readonly uses = new Map<string, { users: number; lock: LimitFunction }>();

  constructor(
    private readonly container: Container,
    private readonly compute: Compute,
    private readonly owner: Owner,
  ) {}

  async groups(): Promise<Group[]> {
    return (await this.ours()).flatMap((pool) => groupsOf(this.compute, pool));
  }

  /** Runs `work` on the group for such machines, which is not swept meanwhile. */
  async withGroup(request: MachineRequest, work: (group: Group) => Promise<void>): Promise<Group> {
    const use = this.useOf(nodePoolName(this.owner, request));
    use.users++;
    try {
      const pool = await use.lock(() => this.ensure(request));
      const group = groupsOf(this.compute, pool).find(({ zone }) => zone === request.zone);
      if (!group) throw refusal("invalid", `node pool ${pool.name} has no instance group in ${request.zone}`, "zone");
      await work(group);
      return group;
    } finally {
      use.users--;
    }
  }

  /** Deletes the empty ones. They cost nothing, so a failure is left for the next sweep to mend. */
  async sweep() {
    const pools = await this.ours().catch(() => []);
    await Promise.allSettled(pools.map((pool) => this.useOf(pool.name ?? "").lock(() => this.deleteIfEmpty(pool))));
  }

  private async deleteIfEmpty({ name }: NodePool) {
    if (!name || this.useOf(name).users) return;
    // Deleting a node pool drains nothing, so it is judged by what it holds now that the lock is ours.
    const pool = await this.container.nodePool(name);
    if (!pool || !isOwnedBy(this.owner, pool)) return;
    assertAtRest(pool);
    for (const group of groupsOf(this.compute, pool)) if ((await group.members()).length) return;
    await this.container.deleteNodePool(name);
  }

  private async ensure(request: MachineRequest): Promise<NodePool> {
    const { container, owner } = this;
    const name = nodePoolName(owner, request);
    const settled = async () => {
      const [pool] = await container.follow(async () => {
        const it = await container.nodePool(name);
        return it?.status === "PROVISIONING" || it?.status === "STOPPING" ? undefined : [it];
      });
      return pool;
    };
    // The first look is a plain read, so that a lack of rights is reported as that.
    let pool = (await container.nodePool(name)) && (await settled());
    if (!pool) {
      const cluster = await container.cluster();
      if (cluster.autopilot?.enabled) {
        throw refusal("invalid", `cloud.cluster ${cluster.name} is an Autopilot cluster, whose nodes only GKE manages`);
      }
      await container.createNodePool(nodePoolOf(owner, request, cluster));
      pool = await settled();
    }
    if (!pool) throw refusal("transient", `node pool ${name} was deleted as soon as it was created`);
    if (!isOwnedBy(owner, pool)) throw refusal("invalid", `another owner's node pool has the name ${name}`, "zone");
    assertUsable(pool, request.template.version);
    return pool;
  }

  private async ours() {
    return (await this.container.nodePools()).filter((pool) => isOwnedBy(this.owner, pool));
  }

  private useOf(name: string) {
    const use = this.uses.get(name) ?? { users: 0, lock: pLimit(1) };
    this.uses.set(name, use);
    return use;
  }
}
