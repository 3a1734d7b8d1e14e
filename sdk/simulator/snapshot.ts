/** Reads what a forecast needs from a real cluster, and writes nothing. */
import { isHeld } from "../runtime/status/overview.js";
import { findPool } from "../runtime/pool/store.js";
import type { Cluster, Owner } from "../runtime/ports.js";
import { type Probe, probe as realProbe } from "../runtime/pool/probe.js";
import { ownerOf } from "../runtime/session.js";
import { leaseAndSecretName } from "../runtime/pool/resource.js";
import type { Catalogue } from "../spec/catalogue.js";
import type { Cloud } from "../spec/cloud.js";
import { UserError } from "../spec/errors.js";
import type { Checks } from "../spec/safeguards.js";
import type { PoolSecret } from "../spec/stored.js";
import { copyView } from "./control-plane.js";
import type { Snapshot } from "./forecast.js";
import { DEFAULTS } from "./settings.js";

async function failingAmong(checks: Checks, probe: Probe) {
  const names = (["http", "prometheus"] as const).filter((name) => checks[name]);
  const answers = await Promise.all(names.map(async (name) => ({ name, ...(await probe(name, checks)) })));
  return new Map(answers.flatMap(({ name, passed, detail }) => (passed ? [] : [[name, detail]])));
}

interface Options {
  /** Those that the pool is about to get, if not the ones that it has. */
  checks?: Checks;
  probe?: Probe;
  /** Default: the simulator's own. */
  catalogueFor?(cloud: Cloud, owner: Owner, zones: string[]): Promise<Catalogue>;
}

export async function snapshotOf(cluster: Cluster, pool: string, options: Options = {}): Promise<Snapshot> {
  const { checks, probe = realProbe } = options;
  const [doc, secret, lease, { id: clusterId, version: clusterVersion }, watch] = await Promise.all([
    findPool(cluster, pool),
    cluster.secrets.get(leaseAndSecretName(pool)),
    cluster.leases.get(leaseAndSecretName(pool)),
    cluster.identify(),
    cluster.watch(() => {}),
  ]);
  // Other pools may be using the same watch, which then goes on changing.
  const view = copyView(watch.view);
  watch.close();
  if (!secret) throw new UserError(`Secret ${leaseAndSecretName(pool)} is missing, and \`pulumi up\` writes it`);
  const sealed = secret.spec as PoolSecret;
  const now = cluster.now();
  // Another runner may reach hosts that we cannot, and a rollout that has begun is past this check.
  const isBeyondUs = isHeld(lease, now) || doc.status?.record.rollout?.begun;
  const failingChecks = await failingAmong(isBeyondUs ? {} : (checks ?? sealed.checks), probe);
  const owner = ownerOf(clusterId, pool);
  const catalogue =
    (await options.catalogueFor?.(sealed.cloud, owner, doc.spec.settings.nodeLocations)) ?? DEFAULTS.catalogue;
  return { view, doc, sealed, catalogue, clusterId, clusterVersion, now, failingChecks };
}
