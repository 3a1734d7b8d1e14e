/** Joins the runtime to a real cluster and real clouds. */
import { loadMachines } from "./clouds/index.js";
import { connect, type Source } from "./kubernetes/index.js";
import { systemClock } from "./runtime/clock.js";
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

interface RunnerOptions extends Source {
  signal?: AbortSignal;
  /** The only driver modules that this runner may load. Default: those in `NODEPOOLS_DRIVERS`. */
  drivers?: readonly string[];
}

const driversInEnvironment = () => process.env.NODEPOOLS_DRIVERS?.split(",").map((name) => name.trim());

export const withSession = <T>(
  kind: string,
  { drivers = driversInEnvironment(), signal, ...source }: RunnerOptions,
  work: (session: Session) => Promise<T>,
) =>
  withCluster(source, async (cluster) => {
    const session = await openSession(kind, {
      cluster,
      // The engine compares the time with what the API server has stamped, such as the end of a pod's grace period.
      clock: { ...systemClock, now: cluster.now },
      machines: (cloud, owner) => loadMachines(cloud, owner, drivers),
      signal,
    });
    return work(session);
  });
