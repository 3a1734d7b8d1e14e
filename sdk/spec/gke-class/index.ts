/**
 * The whole `spec` of a `cloud.google.com/v1` ComputeClass, as GKE admits it. Our own engine runs the part that is in
 * `classSpec`.
 */
import { z } from "zod";
import { autoscalingFields, whenUnsatisfiable } from "../compute-class.js";
import { crossCheck, type Refuse } from "../cross-check.js";
import { priorities } from "../rules.js";
import { checkConfidentialRule } from "./confidential.js";
import { each, flag, some, text, toggle } from "./fields.js";
import { nodePoolConfig } from "./pool-config.js";
import {
  allocationStrategy,
  defaultableFields,
  fixesSize,
  type GkeRule,
  gkeRule,
  GRACEFUL_SHUTDOWN,
  minimumCapacity,
  shutsDownGracefully,
  SIZE_FIELDS,
} from "./rule.js";

const fields = some({
  activeMigration: some({ ensureAllDaemonSetPodsRunning: flag, optimizeRulePriority: flag }),
  allocationStrategyDefaults: some(each(["flexStart", "onDemand", "spot"], allocationStrategy)),
  autopilot: toggle,
  autoscalingPolicy: some(autoscalingFields),
  description: text,
  minimumCapacity,
  nodePoolAutoCreation: some({
    ...each(["enabled", "dynamicBootDiskSize", "dynamicMaxPodsPerNode"], flag),
    shieldedInstanceConfig: some({ enableIntegrityMonitoring: flag, enableSecureBoot: flag }),
  }),
  nodePoolConfig,
  nodePoolGroup: z.strictObject({ name: text.min(1) }),
  priorityDefaults: some(defaultableFields),
}).extend({
  priorities: priorities(gkeRule),
  /** Default: `DoNotScaleUp`, unlike our own `ComputeClass`. */
  whenUnsatisfiable: whenUnsatisfiable.default("DoNotScaleUp"),
});
type Spec = z.output<typeof fields>;

function checkAutopilot({ nodePoolAutoCreation, nodePoolConfig, priorityDefaults, priorities }: Spec, refuse: Refuse) {
  // Google's own examples leave it out, although its default is false.
  if (nodePoolAutoCreation?.enabled === false) refuse("nodePoolAutoCreation.enabled", "cannot be false with autopilot");
  if ((nodePoolConfig?.imageType ?? "cos_containerd") !== "cos_containerd")
    refuse("nodePoolConfig.imageType", "must be cos_containerd with autopilot");
  if ((nodePoolConfig?.loggingConfig?.loggingVariantConfig?.variant ?? "DEFAULT") !== "DEFAULT")
    refuse("nodePoolConfig.loggingConfig.loggingVariantConfig.variant", "must be DEFAULT with autopilot");
  const check = (at: string, { nodepools, nodeSystemConfig }: GkeRule = {}) => {
    if (nodepools) refuse(`${at}.nodepools`, "cannot go with autopilot");
    if (nodeSystemConfig?.linuxNodeConfig?.sysctls?.["net.ipv4.tcp_congestion_control"])
      refuse(
        `${at}.nodeSystemConfig.linuxNodeConfig.sysctls`,
        "cannot set net.ipv4.tcp_congestion_control with autopilot",
      );
  };
  check("priorityDefaults", priorityDefaults);
  priorities.forEach((rule, index) => check(`priorities.${index}`, rule));
}

function checkRules(spec: Spec, refuse: Refuse) {
  const confidential = spec.nodePoolConfig?.confidentialNodeType;
  const needsZones = confidential && spec.priorities.some((it) => it.gpu) && !spec.priorityDefaults?.location?.zones;
  spec.priorities.forEach((rule, index) => {
    const inRule: Refuse = (field, message) => refuse(`priorities.${index}${field && "."}${field}`, message);
    if (rule.podFamily && !spec.autopilot?.enabled) inRule("podFamily", "needs autopilot");
    if (shutsDownGracefully(spec.priorityDefaults) && !rule.spot)
      inRule("spot", `must be true with priorityDefaults.${GRACEFUL_SHUTDOWN}`);
    if (spec.minimumCapacity?.targetNodeCount !== undefined && !fixesSize(rule))
      inRule("", `needs ${SIZE_FIELDS} when the class has minimumCapacity`);
    if (confidential) checkConfidentialRule(confidential, rule, inRule);
    if (needsZones && !rule.location?.zones)
      inRule("location.zones", "is required, here or in priorityDefaults, when a confidential class has GPUs");
  });
}

export const gkeClassSpec = fields.check(
  crossCheck((it, refuse) => {
    if (it.nodePoolConfig?.workloadType === "HIGH_THROUGHPUT" && !it.nodePoolGroup)
      refuse("nodePoolConfig.workloadType", "must be HIGH_AVAILABILITY without nodePoolGroup");
    if (it.autopilot?.enabled) checkAutopilot(it, refuse);
    checkRules(it, refuse);
  }),
);
export type GkeClassInput = z.input<typeof gkeClassSpec>;
