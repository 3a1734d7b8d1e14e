import assert from "node:assert/strict";
import { type GkeClassInput, gkeClassSpec } from "../../sdk/spec/gke-class/index.js";
import { problemsOf } from "../../sdk/spec/parse.js";

type Rule = NonNullable<GkeClassInput["priorities"]>[number];
type Kubelet = NonNullable<Rule["nodeSystemConfig"]>["kubeletConfig"];

const rule = (it: Rule, rest?: GkeClassInput): GkeClassInput => ({ priorities: [it], ...rest });
const kubelet = (kubeletConfig: Kubelet) => ({ nodeSystemConfig: { kubeletConfig } });
const autopilot = { enabled: true };
const confidential = (confidentialNodeType: "SEV" | "SEV_SNP" | "TDX", zones?: string[]) => ({
  nodePoolConfig: { confidentialNodeType },
  priorityDefaults: { location: { zones } },
});
const ZONES = ["us-central1-a"];
const FLOOR = { minimumCapacity: { targetNodeCount: 0 } };
const SWAP = { bootDiskProfile: {}, dedicatedLocalSsdProfile: {} };

/** Each spec, by the last part of the one field that is refused. */
const REFUSED: [field: string, when: string, spec: GkeClassInput][] = [
  ["[0]", "a rule is empty", rule({})],
  ["spot", "the rule names pools", rule({ nodepools: ["a"], spot: false })],
  ["machineFamily", "it is ek", rule({ machineFamily: "ek" })],
  ["spot", "flex-start is on", rule({ spot: true, flexStart: { enabled: true } })],
  ["capacityCheckWaitTimeSeconds", "nothing queues", rule({ capacityCheckWaitTimeSeconds: 60 })],
  ["shutdownGracePeriodSeconds", "the rule is not Spot", rule(kubelet({ shutdownGracePeriodSeconds: 0 }))],
  ["gpuDirect", "there is no network profile", rule({ gpuDirect: "rdma" })],
  ["targetNodeCount", "the rule's size is open", rule({ machineFamily: "n2", ...FLOOR })],
  ["[0]", "the class has a floor and the rule's size is open", rule({ machineFamily: "n2" }, FLOOR)],
  ["specific", "the affinity is Specific and it is missing", rule({ reservations: { affinity: "Specific" } })],
  [
    "bootDiskType",
    "IOPS are provisioned on the default disk",
    rule({ storage: { bootDiskProvisionedIops: 3000, bootDiskProvisionedThroughput: 140 } }),
  ],
  ["priorities", "only some have a score", { priorities: [{ priorityScore: 1 }, { spot: true }] }],
  ["priorities", "four share a score", { priorities: [1, 1, 10, 1, 1].map((priorityScore) => ({ priorityScore })) }],
  ["nodepools", "Autopilot is on", rule({ nodepools: ["a"] }, { autopilot })],
  ["enabled", "auto-creation is turned off under Autopilot", { autopilot, nodePoolAutoCreation: { enabled: false } }],
  ["imageType", "it is Ubuntu under Autopilot", { autopilot, nodePoolConfig: { imageType: "ubuntu_containerd" } }],
  ["podFamily", "Autopilot is off", rule({ podFamily: "general-purpose" })],
  ["workloadType", "throughput has no group", { nodePoolConfig: { workloadType: "HIGH_THROUGHPUT" } }],
  ["topology", "there is no placement", rule({ machineFamily: "a4x", gpu: { topology: "1x72" } })],
  [
    "spot",
    "it is off and the defaults shut down gracefully",
    rule({ spot: false }, { priorityDefaults: kubelet({ shutdownGracePeriodSeconds: 30 }) }),
  ],
  ["machineFamily", "it is a whole g4 family under SEV", rule({ machineFamily: "g4" }, confidential("SEV"))],
  ["machineType", "it is not N2D under SEV-SNP", rule({ machineType: "c3d-standard-4" }, confidential("SEV_SNP"))],
  [
    "gpu.type",
    "it is wrong for TDX",
    rule({ machineFamily: "a4", gpu: { type: "nvidia-l4" } }, confidential("TDX", ZONES)),
  ],
  ["zones", "confidential GPUs have none", rule({ machineFamily: "a3", gpu: {} }, confidential("TDX"))],
  ["customImageConfig", "a custom image lacks it", { nodePoolConfig: { imageType: "custom_containerd" } }],
  ["kube-env", "it is given as metadata", rule({ instanceMetadata: { "kube-env": "" } })],
  [
    "pdbTimeoutDuration",
    "it is over a week",
    { nodePoolConfig: { nodeDrainConfig: { pdbTimeoutDuration: "604801s" } } },
  ],
  [
    "imageGcHighThresholdPercent",
    "it is not above the default low one",
    rule(kubelet({ imageGcHighThresholdPercent: 80 })),
  ],
  [
    "shutdownGracePeriodCriticalPodsSeconds",
    "it stands alone",
    rule(kubelet({ shutdownGracePeriodCriticalPodsSeconds: 0 })),
  ],
  [
    "dedicatedLocalSsdProfile",
    "swap has another",
    rule({ nodeSystemConfig: { linuxNodeConfig: { swapConfig: SWAP } } }),
  ],
  ["value", "a taint's has two characters", rule({ taints: [{ key: "a", value: "ab", effect: "NoSchedule" }] })],
];

const ADMITTED: Record<string, GkeClassInput> = {
  "an empty spec": {},
  "Autopilot with auto-creation left out": rule({ podFamily: "general-purpose" }, { autopilot }),
  "a custom machine type": rule({ machineType: "n4-custom-8-20480", ...FLOOR }, FLOOR),
  "named pools with a score and a strategy": rule({
    nodepools: ["a"],
    priorityScore: 1,
    allocationStrategy: "lowest-cost",
  }),
  "the one G4 type that has SEV": rule(
    { machineType: "g4-standard-48", gpu: { type: "nvidia-rtx-pro-6000" } },
    confidential("SEV", ZONES),
  ),
};

describe("a GKE ComputeClass", () => {
  for (const [field, when, spec] of REFUSED) {
    it(`is refused at ${field} when ${when}`, () => {
      const fields = problemsOf(gkeClassSpec, spec).map((it) => it.field.slice(-field.length));
      assert.deepEqual(fields, [field]);
    });
  }

  for (const [what, spec] of Object.entries(ADMITTED)) {
    it(`may have ${what}`, () => assert.deepEqual(problemsOf(gkeClassSpec, spec), []));
  }
});
