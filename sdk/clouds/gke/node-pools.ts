/** One owner's node pools: each is made, empty, for its first machine, and deleted after its last. */
import pLimit, { type LimitFunction } from "p-limit";
import type { MachineRequest, Owner } from "../../runtime/ports.js";
import type { Compute } from "../gce/compute.js";
import { batched } from "../google/batching.js";
import { refusal } from "../google/errors.js";
import type { Container } from "./container.js";
import { Group } from "./group.js";
import {
  assertAtRest,
  assertUsable,
  isAdopted,
  isOwnedBy,
  type NodePool,
  nodePoolName,
  nodePoolOf,
  revisionOf,
} from "./node-pool.js";

/** Between two lists of the cluster's node pools, and between two sweeps. */
const PAUSE = 50;

interface Use {
  /** The calls that need the node pool. */
  users: number;
  /** On its creation and deletion. */
  lock: LimitFunction;
  ensure?(caller: undefined): Promise<NodePool>;
}

/** An adopted node pool makes more machines of its own kind, which is how a first rollout is rolled back. */
function isAdoptedFor({ zone, revision, template: { nodeConfig } }: MachineRequest, pool: NodePool) {
  const { machineType, spot } = pool.config ?? {};
  const isAlike = machineType === nodeConfig.machineType && Boolean(spot) === Boolean(nodeConfig.spot);
  return isAdopted(pool) && revisionOf(pool) === revision && isAlike && Boolean(pool.locations?.includes(zone));
}

export class NodePools {
  /** By name. */
  private readonly uses = new Map<string, Use>();
  /** By URL. All the calls on one group share its polls. */
  private readonly known = new Map<string, Group>();

  constructor(
    private readonly container: Container,
    private readonly compute: Compute,
    private readonly owner: Owner,
  ) {}

  private readonly list = batched(
    (_: undefined[]) => this.container.nodePools(),
    () => PAUSE,
  );

  async ours() {
    return (await this.list(undefined)).filter((pool) => isOwnedBy(this.owner, pool));
  }

  groupsOf(pool: NodePool): Group[] {
    return (pool.instanceGroupUrls ?? []).map((url) =>
      Object.assign(
        this.known.getOrInsertComputed(url, () => new Group(this.compute, pool, url)),
        { pool },
      ),
    );
  }

  async groups(): Promise<Group[]> {
    return (await this.ours()).flatMap((pool) => this.groupsOf(pool));
  }

  /** Runs `work` on the group for such machines, which is not swept meanwhile. */
  async withGroup(request: MachineRequest, work: (group: Group) => Promise<void>): Promise<Group> {
    const use = this.useOf(nodePoolName(this.owner, request));
    use.users++;
    try {
      use.ensure ??= batched(
        (_: undefined[]) => use.lock(() => this.ensure(request)),
        () => 0,
      );
      const pool = (await this.ours()).find((it) => isAdoptedFor(request, it)) ?? (await use.ensure(undefined));
      assertUsable(pool, request.template.version);
      const group = this.groupsOf(pool).find(({ zone }) => zone === request.zone);
      if (!group) throw refusal("invalid", `node pool ${pool.name} has no instance group in ${request.zone}`, "zone");
      await work(group);
      return group;
    } finally {
      use.users--;
    }
  }

  private readonly sweepOnce = batched(
    async (_: undefined[]) => {
      const pools = await this.ours().catch(() => []);
      await Promise.allSettled(pools.map((pool) => this.useOf(pool.name ?? "").lock(() => this.deleteIfEmpty(pool))));
    },
    () => PAUSE,
  );

  /** Deletes the empty ones that we have created. They cost nothing, so a failure is left for the next sweep to mend. */
  sweep = () => this.sweepOnce(undefined);

  private async deleteIfEmpty({ name }: NodePool) {
    if (!name || this.useOf(name).users) return;
    // Deleting a node pool drains nothing, so it is judged by what it holds now that the lock is ours.
    const pool = await this.container.nodePool(name);
    if (!pool || !isOwnedBy(this.owner, pool) || isAdopted(pool)) return;
    assertAtRest(pool);
    for (const group of this.groupsOf(pool)) if ((await group.members()).length) return;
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
    return pool;
  }

  private useOf(name: string): Use {
    return this.uses.getOrInsertComputed(name, () => ({ users: 0, lock: pLimit(1) }));
  }
}
