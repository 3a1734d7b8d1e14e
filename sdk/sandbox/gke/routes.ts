/** The calls of GKE's API that the sandbox answers, for its one cluster. */
import { setTimeout as delay } from "node:timers/promises";
import { ApiError } from "../google/errors.js";
import type { MachineStore } from "../google/machine-store.js";
import { CLUSTER, link, LOCATION, nextId, PROJECT } from "../google/names.js";
import type { Operations } from "../google/operations.js";
import { type Call, type Route, route } from "../google/server.js";
import type { Delays } from "../timings.js";
import { groupRoutes } from "./group-routes.js";
import { InstanceGroup } from "./instance-group.js";
import { type NodePoolSpec, parseNodePool } from "./node-pool.js";

const ROOT = `/v1/projects/${PROJECT}/locations/${LOCATION}` as const;
const POOLS = `${ROOT}/clusters/${CLUSTER}/nodePools` as const;
const HOST = "https://container.googleapis.com";

interface Pool {
  spec: NodePoolSpec;
  status: "PROVISIONING" | "RUNNING" | "STOPPING";
  groups: InstanceGroup[];
}

const missing = (what: string, name: string) =>
  new ApiError(404, "notFound", `Not found: ${what} "${name}" not found.`, "NOT_FOUND");

/** GKE leaves zero and false out of its replies. */
const terse = (resource: object): unknown =>
  JSON.parse(JSON.stringify(resource, (_, value: unknown) => (value === 0 || value === false ? undefined : value)));

const render = ({ spec, status, groups }: Pool) =>
  terse({
    ...spec,
    status,
    selfLink: `${HOST}${POOLS}/${spec.name}`,
    instanceGroupUrls: status === "PROVISIONING" ? undefined : groups.map(({ path }) => link(path)),
  });

export function emulateGke(store: MachineStore, zonal: Operations, delays: Pick<Delays, "operation">) {
  const pools = new Map<string, Pool>();
  const operations = new Map<string, object>();
  let running: string | undefined;

  function find(name: string) {
    const pool = pools.get(name);
    if (!pool) throw missing("node pool", name);
    return pool;
  }

  /** One at a time, which is stricter than GKE, so that callers meet the refusal. */
  function assertIdle() {
    if (!running) return;
    const message = `Cluster is running incompatible operation ${running}.`;
    throw new ApiError(400, "failedPrecondition", message, "FAILED_PRECONDITION");
  }

  function begin(operationType: string, pool: string, work: () => Promise<void>) {
    assertIdle();
    const name = (running = `operation-${nextId()}`);
    const operation = {
      ...{ name, operationType, status: "PENDING", zone: LOCATION, startTime: new Date().toISOString() },
      selfLink: `${HOST}${ROOT}/operations/${name}`,
      targetLink: `${HOST}${POOLS}/${pool}`,
    };
    operations.set(name, operation);
    void work().then(() => {
      Object.assign(operation, { status: "DONE", endTime: new Date().toISOString() });
      running = undefined;
    });
    return operation;
  }

  function add(spec: NodePoolSpec) {
    const { name } = spec;
    if (pools.has(name)) throw new ApiError(409, "alreadyExists", `Already exists: ${name}.`, "ALREADY_EXISTS");
    const pool: Pool = {
      spec,
      status: "PROVISIONING",
      groups: spec.locations.map((zone) => new InstanceGroup(store, spec, zone)),
    };
    pools.set(name, pool);
    return pool;
  }

  /** Makes a node pool that already has instances, with GKE's own names for them. */
  function addForeign(nodePool: object, count: number) {
    const pool = Object.assign(add(parseNodePool({ nodePool })), { status: "RUNNING" });
    for (const group of pool.groups)
      for (let at = 0; at < count; at++) group.add(`${group.baseInstanceName}-${(36 ** 3 + at).toString(36)}`);
  }

  /** These change a node pool in place. Its nodes keep the labels that they have. */
  const change =
    (type: string, changesOf: (body: Record<string, unknown>, spec: NodePoolSpec) => object) =>
    ({ params: { name }, body }: Call<{ name: string }>) => {
      const { spec } = find(name);
      const changed = parseNodePool({ nodePool: { ...spec, ...changesOf(body as Record<string, unknown>, spec) } });
      return begin(type, name, async () => {
        await delay(delays.operation);
        Object.assign(spec, changed);
      });
    };

  function updated({ labels, maintenancePolicy, etag: _etag, ...others }: Record<string, unknown>, spec: NodePoolSpec) {
    const [field] = Object.keys(others);
    if (field)
      throw new ApiError(
        501,
        "notImplemented",
        `The sandbox does not update ${field}, for which GKE may recreate nodes.`,
      );
    return {
      config: { ...spec.config, ...(labels as object) },
      maintenancePolicy: maintenancePolicy ?? spec.maintenancePolicy,
    };
  }

  const routes: Route[] = [
    route("clusters.get", `GET ${ROOT}/clusters/${CLUSTER}`, () => ({
      ...{ name: CLUSTER, location: LOCATION, status: "RUNNING" },
      releaseChannel: { channel: "REGULAR" },
    })),
    route("nodePools.list", `GET ${POOLS}`, () => (pools.size ? { nodePools: [...pools.values()].map(render) } : {})),
    route("nodePools.get", `GET ${POOLS}/{name}`, ({ params }) => render(find(params.name))),
    route("nodePools.create", `POST ${POOLS}`, ({ body }) => {
      const spec = parseNodePool(body);
      assertIdle();
      const pool = add(spec);
      return begin("CREATE_NODE_POOL", spec.name, async () => {
        await delay(delays.operation);
        pool.status = "RUNNING";
      });
    }),
    route("nodePools.update", `PUT ${POOLS}/{name}`, change("UPGRADE_NODES", updated)),
    route(
      "nodePools.setAutoscaling",
      `POST ${POOLS}/{name}:setAutoscaling`,
      change("UPDATE_CLUSTER", ({ autoscaling }) => ({ autoscaling })),
    ),
    route(
      "nodePools.setManagement",
      `POST ${POOLS}/{name}:setManagement`,
      change("SET_NODE_POOL_MANAGEMENT", ({ management }) => ({ management })),
    ),
    route("nodePools.delete", `DELETE ${POOLS}/{name}`, ({ params: { name } }) => {
      const pool = find(name);
      return begin("DELETE_NODE_POOL", name, async () => {
        pool.status = "STOPPING";
        await delay(delays.operation);
        await Promise.all(pool.groups.splice(0).map((group) => group.clear()));
        pools.delete(name);
      });
    }),
    route("operations.get", `GET ${ROOT}/operations/{name}`, ({ params: { name } }) => {
      if (!operations.has(name)) throw missing("operation", name);
      return operations.get(name);
    }),
    ...groupRoutes(() => [...pools.values()].flatMap(({ groups }) => groups), zonal),
  ];
  return { routes, addForeign };
}
