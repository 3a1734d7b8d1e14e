/** Joins the runtime to a real cluster and real clouds. */
import { loadMachines } from "./clouds/index.js";
import { connect, type Source } from "./kubernetes/index.js";
import { systemClock } from "./runtime/clock.js";
import type { Cluster, Watch } from "./runtime/ports.js";
import { openSession, type Session } from "./runtime/session.js";

/** By kubeconfig and context. The pools of one `pulumi` command run in one process, and share these. */
const connections = new Map<string, { cluster: Cluster; users: number }>();

/** With `keepOpenFor`, the connection and its watches outlast the work by that long, for a caller that follows. */
export async function withCluster<T>(
  { kubeconfig, context, keepOpenFor }: Source & { keepOpenFor?: number },
  work: (cluster: Cluster) => Promise<T>,
): Promise<T> {
  const key = JSON.stringify([kubeconfig, context]);
  const connection = connections.get(key) ?? { cluster: connect({ kubeconfig, context }), users: 0 };
  connections.set(key, connection);
  connection.users++;
  const watches: Watch[] = [];
  async function watch(onChange: () => void) {
    const opened = await connection.cluster.watch(onChange);
    watches.push(opened);
    return opened;
  }
  async function release() {
    for (const opened of watches) opened.close();
    connection.users--;
    if (connection.users) return;
    connections.delete(key);
    await connection.cluster.close();
  }
  try {
    return await work({ ...connection.cluster, watch });
  } finally {
    if (keepOpenFor) setTimeout(() => void release(), keepOpenFor).unref();
    else await release();
  }
}

interface RunnerOptions extends Source {
  signal?: AbortSignal;
  /** The only driver modules that this runner may load. Default: those in `NODEPOOLS_DRIVERS`. */
  drivers?: readonly string[];
}

export const driversInEnvironment = () => process.env.NODEPOOLS_DRIVERS?.split(",").map((name) => name.trim());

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
