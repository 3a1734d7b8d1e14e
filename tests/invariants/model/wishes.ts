/** What a pool's spec asks for, with the documented defaults. */
import type { V1Pod } from "@kubernetes/client-node";
import { HOUR, parseDuration, SECOND } from "../../../sdk/spec/duration.js";
import type { StoredSpec } from "../../../sdk/spec/stored.js";
import { hasLabels, labelsOf, namespaceOf } from "./objects.js";

export function wishesOf({ settings, revision, deleting }: StoredSpec) {
  const { nodeLocations, nodeCount, autoscaling, upgradeSettings: upgrade = {}, health = {} } = settings;
  const { drain = {} } = settings;
  const { maxSurge = 1, maxUnavailable = 0, maxParallel = 20 } = upgrade;
  return {
    revision,
    deleting: deleting !== undefined,
    teardown: deleting === "teardown",
    zones: deleting ? [] : nodeLocations,
    nodeCount,
    autoscaling,
    blueGreen: upgrade.strategy === "BLUE_GREEN",
    autoscaledBlueGreen: upgrade.blueGreenSettings?.autoscaledRolloutPolicy !== undefined,
    maxSurge,
    maxUnavailable: maxUnavailable === "auto" ? 0 : maxUnavailable,
    /** With `"auto"`: the nodes that may be out of service while their pods have room on the others. */
    maxUnavailableWithRoom: maxUnavailable === "auto" ? maxParallel - maxSurge : 0,
    recycleDeletesFirst: settings.recycleDeletesFirst ?? false,
    force: drain.onTimeout === "force",
    skip: drain.onTimeout === "skip",
    drainTimeout: parseDuration(drain.timeout ?? "") ?? HOUR,
    deleteUnhealthyPods: drain.deleteUnhealthyPods ?? false,
    surgeReplicas: drain.surgeReplicas ?? false,
    surgeSingleReplicas: drain.surgeSingleReplicas ?? false,
    rules: drain.rules ?? [],
    stableFor: parseDuration(health.stableFor ?? "") ?? 30 * SECOND,
    taintKeys: (settings.taints ?? []).map(({ key }) => key),
  };
}

export type Wishes = ReturnType<typeof wishesOf>;

/** The behaviour that the first matching entry of `drain.rules` gives the pod. */
export const ruleFor = ({ rules }: Wishes, pod: V1Pod) =>
  rules.find(
    ({ namespace = "*", matchLabels }) =>
      new RegExp(`^${namespace.replaceAll("*", ".*")}$`).test(namespaceOf(pod)) &&
      hasLabels(labelsOf(pod), matchLabels),
  )?.behavior;
