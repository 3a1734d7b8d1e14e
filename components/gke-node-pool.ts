import type * as container from "@pulumi/gcp/container/index.js";
import * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import type { Inputs } from "../sdk/resources/program/cluster-resource.js";
import { Label } from "../sdk/spec/names.js";
import { parse } from "../sdk/spec/parse.js";
import type { PoolInput } from "../sdk/spec/pool.js";
import { upgradeSettings as upgradeSchema } from "../sdk/spec/upgrade.js";
import {
  checkNodeConfig,
  checkPool,
  type GkeNodeConfig,
  gkeTaint,
  gkeUpgradeFields,
  type GkeUpgradeSettings,
  gkeUpgradeSettings,
  seconds,
  timeoutsOf,
} from "./gke-settings.js";
import { afterChecks, forUser, peer, requirePlain } from "./support.js";

export interface GkeNodePoolArgs
  extends
    Pick<container.NodePoolArgs, "cluster" | "project" | "location" | "version" | "management" | "networkConfig">,
    Pick<container.NodePoolArgs, "autoscaling">,
    Inputs<Pick<PoolInput, "nodeLocations" | "nodeCount" | "maxPodsPerNode">> {
  /** Default: the resource's name and a random suffix, which lets a replacement exist before the old pool goes. */
  name?: pulumi.Input<string>;
  /** Some fields, such as `spot` and `serviceAccount`, replace the whole pool and bypass `upgradeSettings`. */
  nodeConfig: Inputs<GkeNodeConfig>;
  /** Plain values, since the timeouts come from them. Default: a surge of one. */
  upgradeSettings?: GkeUpgradeSettings;
  /** The ComputeClass that the pool serves. Sets the label and the taint that GKE looks for. Default: none. */
  computeClass?: pulumi.Input<string>;
}

function nodeConfigOf({ nodeConfig, computeClass }: GkeNodePoolArgs, what: string) {
  const checked = (part: object) => pulumi.output(part).apply((it) => forUser(() => checkNodeConfig(it, what)));
  const { labels, taints, maxRunDuration, reservationAffinity, flexStart, metadata, ...same } = nodeConfig;
  const inClass = pulumi.output(computeClass);
  return {
    ...(same as Inputs<Pick<GkeNodeConfig, "machineType">>),
    flexStart,
    // GKE adds this key, and the provider would replace the pool to remove it.
    metadata: checked({ metadata }).apply(
      (it) => it.metadata && { "disable-legacy-endpoints": "true", ...it.metadata },
    ),
    labels: pulumi
      .all([checked({ labels }), inClass])
      .apply(([it, value]) => (value ? { ...it.labels, [Label.computeClass]: value } : it.labels)),
    taints: pulumi.all([checked({ taints }), inClass]).apply(([it, value]) => {
      const ours = value ? [{ key: Label.computeClass, value, effect: "NoSchedule" as const }] : [];
      return [...(it.taints ?? []), ...ours].map(gkeTaint);
    }),
    maxRunDuration: checked({ maxRunDuration }).apply(({ maxRunDuration: ms }) => (ms ? seconds(ms) : undefined)),
    reservationAffinity: checked({ reservationAffinity, flexStart }).apply(({ reservationAffinity: it, flexStart }) => {
      if (it?.values?.length) return { key: "compute.googleapis.com/reservation-name" as const, ...it };
      return it ?? (flexStart ? { consumeReservationType: "NO_RESERVATION" as const } : undefined);
    }),
  };
}

/**
 * Google's own node pool, whose rollouts GKE runs. For our gates and rollback, use `NodePool` with the `gke` cloud.
 *
 * @example new GkeNodePool("web", { cluster, location, nodeLocations, nodeCount: 3, nodeConfig: { machineType } })
 */
export class GkeNodePool extends pulumi.ComponentResource {
  readonly pool: container.NodePool;
  /** Its name in GKE, for a class's `nodepools` rule. */
  readonly name: pulumi.Output<string>;

  constructor(name: string, args: GkeNodePoolArgs, options?: pulumi.ComponentResourceOptions) {
    super("nodepools:index:GkeNodePool", name, {}, options);
    const what = `GkeNodePool "${name}"`;
    const { cluster, project, location, version, management, networkConfig, ...settings } = args;
    const { computeClass: _, upgradeSettings = {}, ...same } = settings;
    requirePlain(what, { nodeConfig: args.nodeConfig });
    const upgrade = forUser(() => {
      parse(z.object({ upgradeSettings: gkeUpgradeFields }), { upgradeSettings }, what);
      return parse(z.object({ upgradeSettings: upgradeSchema }), { upgradeSettings }, what).upgradeSettings;
    });
    // These two are often unknown in a first preview, which must not put off the other checks.
    const { serviceAccount, bootDiskKmsKey, ...nodeConfig } = args.nodeConfig;
    const flexStart = pulumi.output(nodeConfig.flexStart);

    this.pool = new (peer("@pulumi/gcp/container").NodePool)(
      name,
      {
        ...{ cluster, project, location, version, networkConfig },
        // Our inputs differ from Google's only in taking read-only lists.
        ...(same as object),
        nodeConfig: nodeConfigOf(args, what),
        management: management ?? flexStart.apply((flex) => (flex ? { autoRepair: false } : undefined)),
        // GKE upgrades a flex-start pool short-lived by itself, and the provider rejects that strategy's name.
        upgradeSettings: flexStart.apply((flex) => (flex ? undefined : gkeUpgradeSettings(upgradeSettings, upgrade))),
        nodeDrainConfigs: [{ respectPdbDuringNodePoolDeletion: true }],
      },
      {
        parent: this,
        customTimeouts: { ...timeoutsOf(upgrade), ...options?.customTimeouts },
        dependsOn: afterChecks(
          [{ ...settings, nodeConfig }, (known) => checkPool(known, what)],
          [{ serviceAccount, bootDiskKmsKey }, (known) => checkNodeConfig(known, what)],
        ),
      },
    );
    this.name = this.pool.name;
    this.registerOutputs({ name: this.name });
  }
}
