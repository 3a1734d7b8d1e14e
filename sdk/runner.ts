/** Joins the runtime to a real cluster and real clouds. */
import { loadMachines } from "./clouds/index.js";
import { connect, type Source } from "./kubernetes/index.js";
import type { Cluster } from "./runtime/ports.js";
import { openSession, type Session } from "./runtime/session.js";

export async function withCluster<T>(
  { kubeconfig, context }: Source,
  work: (cluster: Cluster) => Promise<T>,
): Promise<T> {
  const cluster = connect({ kubeconfig, context });
  try {
    return await work(cluster);
  } finally {
    await cluster.close();
  }
}

export const withSession = <T>(
  kind: string,
  source: Source & { signal?: AbortSignal },
  work: (session: Session) => Promise<T>,
) =>
  withCluster(source, async (cluster) =>
    work(await openSession(kind, { cluster, machines: loadMachines, signal: source.signal })),
  );
