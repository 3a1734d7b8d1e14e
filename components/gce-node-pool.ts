import { createHash } from "node:crypto";
import type * as compute from "@pulumi/gcp/compute/index.js";
import type * as serviceaccount from "@pulumi/gcp/serviceaccount/index.js";
import * as pulumi from "@pulumi/pulumi";
import { z } from "zod";
import { defaultImageOf } from "../sdk/clouds/gce/image.js";
import type { Inputs } from "../sdk/resources/program/cluster-resource.js";
import { noteOptions } from "../sdk/resources/program/lineage.js";
import { NodePool, type NodePoolArgs } from "../sdk/resources/node-pool.js";
import { cannotMigrate, defaultBootDisk } from "../sdk/clouds/google/catalogue.js";
import type { Cloud } from "../sdk/spec/cloud.js";
import { GOOGLE_ZONE, regionOf } from "../sdk/spec/google-names.js";
import { machineType as machineTypeSchema } from "../sdk/spec/node-config.js";
import { parse } from "../sdk/spec/parse.js";
import type { PoolInput } from "../sdk/spec/pool.js";
import { zones } from "../sdk/spec/rules.js";
import { forUser, peer, requirePlain } from "./support.js";

export interface GceNodePoolArgs extends Omit<NodePoolArgs, "cloud" | "nodeConfig"> {
  /** The account, its roles and the template are made in this project. */
  cloud: Inputs<Extract<Cloud, { kind: "gce" }>>;
  nodeConfig: Inputs<Omit<PoolInput["nodeConfig"], "serviceAccount" | "instanceTemplate">>;
  /** The service account's ID. Default: from the project, stack and resource names. Changing it replaces machines. */
  accountId?: pulumi.Input<string>;
  /** The account's roles in the project. Default: writing logs and metrics. */
  roles?: string[];
  /** Laid over the template, for what `nodeConfig` lacks, such as more disks. Changing it replaces machines. */
  template?: Partial<compute.InstanceTemplateArgs>;
}

const TYPE = "nodepools:index:GceNodePool";
const ROLES = ["roles/logging.logWriter", "roles/monitoring.metricWriter"];

const made = z.undefined("is made by this component: use NodePool to bring your own").optional();
/** What the other children are made from. The pool checks the rest itself. */
const needed = z.object({
  cloud: z.object({ kind: z.literal("gce"), project: z.string() }),
  nodeLocations: zones.refine(
    (all) => all.every((zone) => GOOGLE_ZONE.test(zone)),
    'must be zones, such as "us-central1-a"',
  ),
  nodeConfig: z.object({ machineType: machineTypeSchema, serviceAccount: made, instanceTemplate: made }),
});

/** An ID has 6 to 30 characters, and is unique in a Google project, which stacks may share. */
function accountIdOf(name: string) {
  const hash = createHash("sha256").update([pulumi.getProject(), pulumi.getStack(), name].join("/")).digest("hex");
  return `np-${name
    .toLowerCase()
    .replace(/[^a-z0-9]/g, "-")
    .slice(0, 18)}-${hash.slice(0, 8)}`;
}

/**
 * A `NodePool` on Compute Engine, with a service account and an instance template of its own.
 *
 * @example new GceNodePool("web", { kubeconfig, cloud: { kind: "gce", project }, nodeLocations, nodeCount, version, nodeConfig })
 */
export class GceNodePool extends pulumi.ComponentResource {
  /** The machines' identity, to grant more roles to. */
  readonly serviceAccount: serviceaccount.Account;
  readonly template: compute.InstanceTemplate;
  readonly pool: NodePool;

  constructor(name: string, args: GceNodePoolArgs, options?: pulumi.ComponentResourceOptions) {
    super(TYPE, name, {}, options);
    noteOptions(this, TYPE, options);
    const what = `GceNodePool "${name}"`;
    const { accountId = accountIdOf(name), roles = ROLES, template, ...pool } = args;
    requirePlain(what, { cloud: pool.cloud, nodeConfig: pool.nodeConfig });
    const checked = <Field extends keyof typeof needed.shape>(field: Field, value: object) =>
      pulumi.output(value).apply((known) => {
        const parsed = forUser(() => parse(z.object({ [field]: needed.shape[field] }), { [field]: known }, what));
        return parsed[field] as z.output<typeof needed>[Field];
      });
    const { machineType: type, serviceAccount, instanceTemplate } = pool.nodeConfig as PoolInput["nodeConfig"];
    const { machineType } = checked("nodeConfig", { machineType: type, serviceAccount, instanceTemplate });
    const { project } = checked("cloud", { kind: pool.cloud.kind, project: pool.cloud.project });
    const child = { parent: this };

    const { Account } = peer("@pulumi/gcp/serviceaccount");
    this.serviceAccount = new Account(name, { project, accountId, displayName: `Nodes of ${name}` }, child);
    const { email } = this.serviceAccount;
    const { IAMMember } = peer("@pulumi/gcp/projects");
    const member = pulumi.interpolate`serviceAccount:${email}`;
    const grants = [...new Set(roles)].map(
      (role) => new IAMMember(`${name}-${role}`, { project, role, member }, child),
    );

    const disk = {
      boot: true,
      sourceImage: machineType.apply(defaultImageOf),
      diskType: machineType.apply(defaultBootDisk) as pulumi.Output<string>,
    };
    const networkInterface = pulumi
      .output(pool.networkConfig as pulumi.Input<PoolInput["networkConfig"]>)
      .apply(({ network, subnetwork } = {}) => ({
        network: network ?? (subnetwork ? undefined : "default"),
        subnetwork,
      }));
    this.template = new (peer("@pulumi/gcp/compute").InstanceTemplate)(
      name,
      {
        project,
        region: checked("nodeLocations", pool.nodeLocations).apply(([zone = ""]) => regionOf(zone)),
        machineType,
        disks: [disk],
        networkInterfaces: [networkInterface],
        canIpForward: true,
        scheduling: machineType.apply((it) => (cannotMigrate(it) ? { onHostMaintenance: "TERMINATE" } : undefined)),
        serviceAccount: { email, scopes: ["cloud-platform"] },
        ...template,
      },
      {
        ...child,
        // The pool sets each machine's type itself, and the scheduling that goes with it.
        ignoreChanges: template?.scheduling ? ["machineType"] : ["machineType", "scheduling"],
        // A detached rollout outlives the update that replaced the template, and a rollback needs the old one.
        retainOnDelete: pool.detach ? true : undefined,
      },
    );

    const nodeConfig = { ...pool.nodeConfig, instanceTemplate: this.template.id };
    // The machines need their roles from their first boot to the end of their drain.
    this.pool = new NodePool(name, { ...pool, nodeConfig }, { ...child, dependsOn: grants });
    this.registerOutputs();
  }
}
