/**
 * Takes a GKE node pool over where it is, and hands it back. A change of its resource labels would recreate every node,
 * so the owner, and the settings to restore, are kept in its Kubernetes labels, which change in place.
 */
import type { Owner } from "../../runtime/ports.js";
import { CloudLabel, GROUP, Label } from "../../spec/names.js";
import type { Template } from "../../spec/node-config.js";
import { differences } from "../google/differences.js";
import { refusal } from "../google/errors.js";
import type { Container } from "./container.js";
import { nodeConfigOf } from "./node-config.js";
import { assertAtRest, isOnChannel, NO_OWNER, type NodePool, OWNER_LABEL, ownerIdOf } from "./node-pool.js";

/** As `MIN.MAX.TOTAL_MIN.TOTAL_MAX.POLICY`. Absent where GKE's autoscaler was off. */
const AUTOSCALING_LABEL = `${GROUP}/was-autoscaling`;
/** Three digits, each 0 or 1: auto-repair, auto-upgrade and the exclusion from upgrades. */
const MANAGEMENT_LABEL = `${GROUP}/was-managed`;
/** For a node pool that we have created: as GKE would have made it. */
const GKE_MANAGEMENT = "110";

const isExcluded = ({ maintenancePolicy }: NodePool) => Boolean(maintenancePolicy?.exclusionUntilEndOfSupport?.enabled);

export function assertAdoptable(pool: NodePool, owner: Owner) {
  const refuse = (why: string) => refusal("invalid", `GKE node pool ${pool.name} ${why}`);
  if ((ownerIdOf(pool) ?? owner.id) !== owner.id)
    throw refuse('belongs to another pool: delete that one first, with deletionPolicy "ABANDON"');
  if (pool.autoscaling?.autoprovisioned || pool.config?.labels?.[Label.computeClass])
    throw refuse("belongs to node auto-provisioning or to a compute class, which cannot be switched off for one pool");
  if (pool.config?.flexStart || pool.queuedProvisioning?.enabled)
    throw refuse("needs GKE's autoscaler to get its machines");
  assertAtRest(pool);
}

/** The fields in which its nodes are not what the template asks for. Any that GKE would choose itself is passed over. */
export function differencesOf(pool: NodePool, { nodeConfig, networkConfig = {}, maxPodsPerNode }: Template): string[] {
  const wanted = nodeConfigOf(nodeConfig);
  const { spot = false, preemptible = false, tags = [], sandboxConfig, serviceAccount = "default" } = wanted;
  const accelerators = wanted.accelerators?.map((it, at) => ({
    ...it,
    gpuDriverInstallationConfig: nodeConfig.guestAccelerators?.[at]?.gpuDriverInstallationConfig,
  }));
  const compared = {
    ...wanted,
    ...{
      spot,
      preemptible,
      tags,
      serviceAccount,
      accelerators: accelerators ?? [],
      sandboxConfig: sandboxConfig ?? false,
    },
    diskType: nodeConfig.diskType,
    oauthScopes: nodeConfig.oauthScopes && wanted.oauthScopes,
    localNvmeSsdBlockConfig: nodeConfig.localNvmeSsdBlockConfig,
  };
  const found = { serviceAccount: "default", ...pool.config };
  const localSsds = found.localSsdCount ?? found.localNvmeSsdBlockConfig?.localSsdCount;
  const { enablePrivateNodes, podRange } = networkConfig;
  const network = { podRange, enablePrivateNodes: enablePrivateNodes === "cluster" ? undefined : enablePrivateNodes };
  return [
    ...differences(found, compared).map((name) => `nodeConfig.${name === "accelerators" ? "guestAccelerators" : name}`),
    ...differences({ "nodeConfig.localSsdCount": localSsds }, { "nodeConfig.localSsdCount": nodeConfig.localSsdCount }),
    ...differences(pool.networkConfig ?? {}, network).map((name) => `networkConfig.${name}`),
    ...differences(pool.maxPodsConstraint ?? {}, { maxPodsPerNode }),
  ];
}

function savedSettingsOf(pool: NodePool): Record<string, string> {
  const { autoscaling, management } = pool;
  const { minNodeCount, maxNodeCount, totalMinNodeCount, totalMaxNodeCount, locationPolicy } = autoscaling ?? {};
  const counts = [minNodeCount, maxNodeCount, totalMinNodeCount, totalMaxNodeCount].map((count) => count ?? 0);
  const flags = [management?.autoRepair, management?.autoUpgrade, isExcluded(pool)];
  return {
    ...(autoscaling?.enabled && {
      [AUTOSCALING_LABEL]: [...counts, ...(locationPolicy ? [locationPolicy] : [])].join("."),
    }),
    [MANAGEMENT_LABEL]: flags.map((flag) => (flag ? "1" : "0")).join(""),
  };
}

/** The settings are saved in the same write that names the owner, and before any is changed. */
export async function adoptNodePool(container: Container, pool: NodePool, owner: Owner, revision: string) {
  const { config, autoscaling, management } = pool;
  const name = pool.name ?? "";
  const saved = config?.labels?.[MANAGEMENT_LABEL] ? {} : savedSettingsOf(pool);
  const labels = { ...config?.labels, ...saved, [OWNER_LABEL]: owner.id, [Label.revision]: revision };
  if (differences(config?.labels ?? {}, labels).length)
    await container.updateNodePool(name, { labels: { labels }, etag: pool.etag });
  if (autoscaling?.enabled) await container.setAutoscaling(name, { enabled: false });
  // A release channel insists on auto-upgrade, and then only an exclusion keeps GKE from upgrading the nodes.
  const autoUpgrade = isOnChannel(await container.cluster());
  if (management?.autoRepair || Boolean(management?.autoUpgrade) !== autoUpgrade)
    await container.setManagement(name, { autoRepair: false, autoUpgrade });
  if (autoUpgrade && !isExcluded(pool))
    await container.updateNodePool(name, { maintenancePolicy: { exclusionUntilEndOfSupport: { enabled: true } } });
}

/** The labels go last, so a run that is killed still finds the node pool and its settings. */
export async function abandonNodePool(container: Container, pool: NodePool) {
  const { config } = pool;
  const name = pool.name ?? "";
  const { [AUTOSCALING_LABEL]: scaling, [MANAGEMENT_LABEL]: managed = GKE_MANAGEMENT } = config?.labels ?? {};
  const [autoRepair, autoUpgrade, enabled] = Array.from(managed, (flag) => flag === "1");
  await container.setManagement(name, {
    autoRepair,
    autoUpgrade: autoUpgrade || isOnChannel(await container.cluster()),
  });
  if (isExcluded(pool) !== enabled)
    await container.updateNodePool(name, { maintenancePolicy: { exclusionUntilEndOfSupport: { enabled } } });
  if (scaling) {
    const parts = scaling.split(".");
    const [minNodeCount, maxNodeCount, totalMinNodeCount, totalMaxNodeCount] = parts.map(Number);
    const counts = { minNodeCount, maxNodeCount, totalMinNodeCount, totalMaxNodeCount };
    await container.setAutoscaling(name, { enabled: true, ...counts, locationPolicy: parts[4] });
  }
  const kept = Object.entries(config?.labels ?? {}).filter(
    ([key]) => !key.startsWith(`${GROUP}/`) && key !== Label.recyclingPool,
  );
  // The resource label of a node pool that we have created cannot be removed, so it is overruled.
  const overruling: Record<string, string> = config?.resourceLabels?.[CloudLabel.owner]
    ? { [OWNER_LABEL]: NO_OWNER }
    : {};
  await container.updateNodePool(name, { labels: { labels: { ...Object.fromEntries(kept), ...overruling } } });
}
