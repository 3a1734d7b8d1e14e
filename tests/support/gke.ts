/** The sandbox as a GKE cluster, and its node pools as Google's client shows them. */
import { Container } from "../../sdk/clouds/gke/container.js";
import { type Sandbox, sandbox } from "../../sdk/sandbox/index.js";

export function gkeOf({ dir }: Pick<Sandbox, "dir">) {
  const { cloud } = sandbox({ dir, kind: "gke" });
  return { cloud, container: new Container(cloud) };
}

/** Their groups would bring back any machine that was deleted directly. */
export async function deleteNodePools(box: Pick<Sandbox, "dir">) {
  const { container } = gkeOf(box);
  for (const { name } of await container.nodePools()) await container.deleteNodePool(name ?? "");
}
