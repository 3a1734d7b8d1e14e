/**
 * Takes Compute Engine instances over by labelling them. One of a managed instance group stays in its group, and so in
 * the group's load balancers, until it is deleted through that group.
 */
import { randomUUID } from "node:crypto";
import type { Adoptable, Owner } from "../../runtime/ports.js";
import { CloudLabel } from "../../spec/names.js";
import type { Template } from "../../spec/node-config.js";
import { ignoring } from "../google/calls.js";
import { differences } from "../google/differences.js";
import { GoogleError, refusal } from "../google/errors.js";
import { type Compute, errorOf, type Instance, lastSegment, segmentAfter } from "./compute.js";
import { machineOf } from "./instance.js";

/** The managed instance group that has made the instance, which is zonal or regional. It may have gone, or let it go. */
export function groupOf(compute: Compute, instance: Instance) {
  const { api, project } = compute;
  const path = instance.metadata?.items?.find(({ key }) => key === "created-by")?.value ?? "";
  const instanceGroupManager = segmentAfter("instanceGroupManagers", path);
  const [zone, region] = [lastSegment(instance.zone), segmentAfter("regions", path)];
  if (!instanceGroupManager) return undefined;
  const which = { project, instanceGroupManager };
  return {
    name: instanceGroupManager,
    get: () =>
      region
        ? api.regionInstanceGroupManagers.get({ ...which, region })
        : api.instanceGroupManagers.get({ ...which, zone }),
    getAutoscaler: (autoscaler: string) =>
      region
        ? api.regionAutoscalers.get({ project, region, autoscaler })
        : api.autoscalers.get({ project, zone, autoscaler }),
    /** Resolves once the instance has gone, or with false if it is no member. */
    async remove() {
      const params = {
        ...which,
        requestId: randomUUID(),
        requestBody: { instances: [`zones/${zone}/instances/${instance.name}`] },
      };
      const request = () =>
        region
          ? api.regionInstanceGroupManagers.deleteInstances({ ...params, region })
          : api.instanceGroupManagers.deleteInstances({ ...params, zone });
      const accepted = await compute.write(request).catch((error: unknown) => {
        // Google says the same of an instance that it is already deleting, which a direct deletion then only awaits.
        if (
          error instanceof GoogleError &&
          (error.status === 404 || /not a member|already being deleted/.test(error.message))
        )
          return undefined;
        throw error;
      });
      if (!accepted) return false;
      return compute.follow(async () =>
        (await compute.instance(zone, instance.name ?? ""))?.id === instance.id ? undefined : true,
      );
    },
  };
}

async function assertNoSecondOwner(compute: Compute, group: NonNullable<ReturnType<typeof groupOf>>) {
  const { status, updatePolicy } = (await compute.read(group.get).catch(ignoring(404))) ?? {};
  const autoscaler =
    status?.autoscaler && (await compute.read(() => group.getAutoscaler(lastSegment(status.autoscaler))));
  if (autoscaler && autoscaler.autoscalingPolicy?.mode !== "OFF")
    throw refusal(
      "invalid",
      `instance group ${group.name} has an autoscaler, which would undo our work: set its mode to OFF`,
    );
  if (updatePolicy?.type === "PROACTIVE" || updatePolicy?.instanceRedistributionType === "PROACTIVE")
    throw refusal(
      "invalid",
      `instance group ${group.name} replaces instances by itself: make its updates OPPORTUNISTIC and its redistribution NONE`,
    );
}

/** Throws unless each is a running instance of this project that nothing else manages. */
export async function adoptableInstances(
  compute: Compute,
  owner: Owner,
  providerIds: readonly string[],
): Promise<Instance[]> {
  const instances = await compute.each(providerIds, async (providerId) => {
    const [, project, zone = "", name = ""] = /^gce:\/\/([^/]+)\/([^/]+)\/([^/]+)$/.exec(providerId) ?? [];
    const instance = project === compute.project ? await compute.instance(zone, name) : undefined;
    if (!instance) throw refusal("invalid", `${providerId} is no instance of project ${compute.project}`);
    const { labels, status } = instance;
    if (labels && "goog-gke-node" in labels)
      throw refusal("invalid", `${name} is a node of GKE: use the cloud kind "gke"`);
    if ((labels?.[CloudLabel.owner] ?? owner.id) !== owner.id)
      throw refusal("invalid", `${name} belongs to pool ${labels?.[CloudLabel.pool]}`);
    if (status !== "RUNNING")
      throw refusal("invalid", `${name} is ${status}, and would be replaced: start it, or leave it out`);
    return instance;
  });
  const groups = new Map(instances.flatMap((it) => groupOf(compute, it) ?? []).map((group) => [group.name, group]));
  for (const group of groups.values()) await assertNoSecondOwner(compute, group);
  return instances;
}

/** An instance does not show its image, so that, the startup script and the kubelet's flags are taken on trust. */
export function adoptableOf(project: string, instance: Instance, { nodeConfig: config }: Template): Adoptable {
  const { providerId, machineType, spot } = machineOf(project, instance);
  const gpus = instance.guestAccelerators?.map((it) => ({
    type: lastSegment(it.acceleratorType),
    count: it.acceleratorCount ?? 0,
  }));
  const nodeConfig = { machineType, spot, guestAccelerators: gpus };
  const found = {
    ...nodeConfig,
    diskSizeGb: instance.disks?.find(({ boot }) => boot)?.diskSizeGb,
    serviceAccount: instance.serviceAccounts?.[0]?.email,
    tags: instance.tags?.items,
    resourceLabels: instance.labels,
    shieldedInstanceConfig: instance.shieldedInstanceConfig,
  };
  const { diskSizeGb, tags, resourceLabels, shieldedInstanceConfig, guestAccelerators } = config;
  const serviceAccount = config.serviceAccount === "default" ? undefined : config.serviceAccount;
  const wanted = {
    machineType: config.machineType,
    spot: config.spot ?? false,
    guestAccelerators,
    diskSizeGb,
    serviceAccount,
    tags,
    resourceLabels,
    shieldedInstanceConfig,
  };
  return { providerId, nodeConfig, differences: differences(found, wanted).map((name) => `nodeConfig.${name}`) };
}

/** The fingerprint makes the call fail if anyone has changed the labels since they were read. */
export async function setLabels(
  compute: Compute,
  { name, zone: zoneUrl, labelFingerprint }: Instance,
  labels: Record<string, string>,
) {
  const zone = lastSegment(zoneUrl);
  const params = {
    project: compute.project,
    zone,
    instance: name ?? "",
    requestId: randomUUID(),
    requestBody: { labels, labelFingerprint },
  };
  const error = errorOf(await compute.finish(zone, await compute.write(() => compute.api.instances.setLabels(params))));
  if (error) throw error;
}
