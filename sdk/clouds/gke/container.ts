/** GKE's client: one cluster's node pools, and their operations. */
import { container_v1 } from "@googleapis/container/build/v1.js";
import type { GkeCloud } from "../../spec/cloud.js";
import { clientOptions } from "../google/auth.js";
import { type Backoff, Calls, ignoring } from "../google/calls.js";
import { BUSY, classify, fromThrown } from "../google/errors.js";
import type { NodePool } from "./node-pool.js";

type Operation = container_v1.Schema$Operation;

/** An operation's error has a gRPC code. These are the ones that no repeat will mend. */
const HTTP_STATUS: Record<number, number> = { 3: 400, 5: 404, 6: 409, 7: 403, 9: 400, 11: 400, 16: 401 };

function errorOf({ error, nodepoolConditions }: Operation) {
  if (!error) return undefined;
  const codes = (nodepoolConditions ?? []).flatMap(({ code }) => code ?? []);
  return classify({ status: HTTP_STATUS[error.code ?? 0], codes, message: error.message ?? "an operation failed" });
}

export class Container extends Calls {
  private readonly api: container_v1.Resource$Projects$Locations;
  private readonly location: string;
  private readonly path: string;

  constructor(cloud: GkeCloud, backoff?: Backoff) {
    super(backoff);
    this.api = new container_v1.Container(clientOptions(cloud)).projects.locations;
    this.location = `projects/${cloud.project}/locations/${cloud.location}`;
    this.path = `${this.location}/clusters/${cloud.cluster}`;
  }

  cluster() {
    return this.read(() => this.api.clusters.get({ name: this.path }));
  }

  async nodePools(): Promise<NodePool[]> {
    return (await this.read(() => this.api.clusters.nodePools.list({ parent: this.path }))).nodePools ?? [];
  }

  nodePool(name: string): Promise<NodePool | undefined> {
    const which = { name: this.pathOf(name) };
    return this.read(() => this.api.clusters.nodePools.get(which)).catch(ignoring(404));
  }

  /** There is no request id, so a taken name may be the work of an earlier attempt. */
  createNodePool(nodePool: NodePool) {
    const request = () => this.api.clusters.nodePools.create({ parent: this.path, requestBody: { nodePool } });
    return this.operate(request).catch(ignoring(409));
  }

  deleteNodePool(name: string) {
    const request = () => this.api.clusters.nodePools.delete({ name: this.pathOf(name) });
    return this.operate(request).catch(ignoring(404));
  }

  /** Only for fields that change in place. */
  updateNodePool(name: string, requestBody: container_v1.Schema$UpdateNodePoolRequest) {
    return this.operate(() => this.api.clusters.nodePools.update({ name: this.pathOf(name), requestBody }));
  }

  setAutoscaling(name: string, autoscaling: NodePool["autoscaling"]) {
    return this.operate(() =>
      this.api.clusters.nodePools.setAutoscaling({ name: this.pathOf(name), requestBody: { autoscaling } }),
    );
  }

  setManagement(name: string, management: NodePool["management"]) {
    return this.operate(() =>
      this.api.clusters.nodePools.setManagement({ name: this.pathOf(name), requestBody: { management } }),
    );
  }

  private pathOf = (nodePool: string) => `${this.path}/nodePools/${nodePool}`;

  /** Waits for the cluster to take the operation, which it refuses beside an incompatible one, and then for its end. */
  private async operate(request: () => Promise<{ data: Operation }>) {
    const begun = await this.follow(() =>
      this.write(request).catch((thrown: unknown) => {
        const error = fromThrown(thrown);
        return BUSY.test(error.message) ? undefined : error;
      }),
    );
    if (begun instanceof Error) throw begun;
    // Its link has the project's number and another form of path.
    const which = { name: `${this.location}/operations/${begun.name}` };
    const error = errorOf(
      await this.follow(async () => {
        const latest = await this.read(() => this.api.operations.get(which));
        return latest.status === "DONE" ? latest : undefined;
      }),
    );
    if (error) throw error;
  }
}
