import { Label } from "../../sdk/spec/names.js";
import { budget, gkeClass, gkePool, inlinePool, type Name, ourClass, ourPool, type Resource } from "./support.js";

interface Case {
  on: ((props: object) => Resource | Resource[])[];
  config?: object;
  passes: object;
  fails: object;
  says: RegExp;
}

const GKE_POOLS = [gkePool, inlinePool];
const POOLS = [ourPool, ...GKE_POOLS];
const OWN_POOLS = [ourPool, (spec: object) => ourClass({ nodePoolAutoCreation: { enabled: true }, ...spec })];
const CLASSES = [ourClass, gkeClass];

const surge = (maxSurge: number, maxUnavailable = 0) => ({ upgradeSettings: { maxSurge, maxUnavailable } });
const blueGreen = (blueGreenSettings: object) => ({ upgradeSettings: { strategy: "BLUE_GREEN", blueGreenSettings } });
const batches = (standardRolloutPolicy: object) => blueGreen({ standardRolloutPolicy });
const autoscaled = (waitForDrainDuration: string) => blueGreen({ autoscaledRolloutPolicy: { waitForDrainDuration } });
const machine = (fields: object) => ({ nodeConfig: { machineType: "n2-standard-4", ...fields } });
const rules = (...priorities: object[]) => ({ priorities });
const families = (...names: string[]) => rules(...names.map((machineFamily) => ({ machineFamily })));
const labels = { [Label.computeClass]: "batch" };
const taints = (value: string) => [{ key: Label.computeClass, value, effect: "NO_SCHEDULE" }];
const specific = (...values: string[]) => ({
  reservationAffinity: { consumeReservationType: "SPECIFIC_RESERVATION", values },
});
const gpus = (fields = {}) => machine({ machineType: "g2-standard-4", ...fields });
const KEY = "projects/p/locations/l/keyRings/r/cryptoKeys/k";
const withPools = (pool: object) => [
  (spec: object) => [ourClass(spec), ourPool(pool)],
  (spec: object) => [gkeClass(spec), gkePool(pool)],
  (spec: object) => [gkeClass(spec), inlinePool(pool)],
];

export const CASES: Record<Name, Case[]> = {
  "surge-settings": [
    { on: [...POOLS, ourClass], passes: surge(0, 1), fails: surge(0), says: /maxSurge cannot be 0/ },
    { on: POOLS, passes: surge(99, 1), fails: surge(99, 2), says: /at most 100/ },
    {
      on: POOLS,
      config: { maxParallel: 5 },
      passes: surge(5),
      fails: surge(5, 1),
      says: /6 nodes at once, and the limit is 5/,
    },
    {
      on: POOLS,
      passes: { upgradeSettings: { strategy: "BLUE_GREEN", maxSurge: 0 } },
      fails: { upgradeSettings: { strategy: "BLUE_GREEN", maxSurge: 1 } },
      says: /has no effect/,
    },
  ],
  "blue-green-settings": [
    {
      on: POOLS,
      passes: batches({ batchPercentage: 0.25 }),
      fails: batches({ batchPercentage: 25 }),
      says: /from 0 to 1.*given: 25/,
    },
    { on: POOLS, passes: autoscaled("604800s"), fails: autoscaled("604801s"), says: /between 0s and 7d/ },
  ],
  "total-soak": [
    {
      on: POOLS,
      passes: batches({ batchSoakDuration: "2d" }),
      fails: batches({ batchSoakDuration: "3d" }),
      says: /9d 1h in all/,
    },
  ],
  "autoscaled-blue-green": [
    {
      on: POOLS,
      passes: { ...autoscaled("1d"), autoscaling: { maxNodeCount: 3 } },
      fails: autoscaled("1d"),
      says: /autoscaling is required/,
    },
  ],
  "flex-start": [
    {
      on: POOLS,
      passes: machine({ flexStart: true }),
      fails: machine({ flexStart: true, spot: true }),
      says: /spot cannot go with flexStart/,
    },
    {
      on: GKE_POOLS,
      passes: { ...machine({ flexStart: true }), upgradeSettings: { strategy: "SURGE" } },
      fails: { ...machine({ flexStart: true }), ...blueGreen({}) },
      says: /cannot be chosen with flexStart/,
    },
  ],
  "autoscaling-limits": [
    {
      on: POOLS,
      passes: { autoscaling: { minNodeCount: 2, maxNodeCount: 2, locationPolicy: "ANY" } },
      fails: { autoscaling: { minNodeCount: 3, maxNodeCount: 2 } },
      says: /at most maxNodeCount \(2\)/,
    },
  ],
  "reservation-affinity": [
    { on: POOLS, passes: machine(specific("mine")), fails: machine(specific()), says: /must name one reservation/ },
  ],
  "gke-apply-errors": [
    { on: GKE_POOLS, passes: { __defaults: [] }, fails: { initialNodeCount: 1 }, says: /cannot go with nodeCount/ },
    { on: GKE_POOLS, passes: surge(1), fails: { upgradeSettings: { strategy: "SHORT_LIVED" } }, says: /SHORT_LIVED/ },
  ],
  "class-rules": [
    {
      on: CLASSES,
      passes: rules({ machineFamily: "n2", minCores: 4 }),
      fails: rules({ machineType: "n2-standard-4", minCores: 4 }),
      says: /priorities\[0\].minCores cannot go with machineType/,
    },
  ],
  "class-label-and-taint": [
    {
      on: POOLS,
      passes: machine({ labels, taints: taints("batch") }),
      fails: machine({ labels, taints: taints("other") }),
      says: /the same one/,
    },
    {
      on: POOLS,
      passes: machine({ labels: { [Label.computeClass]: "default" } }),
      fails: machine({ labels }),
      says: /lacks the taint/,
    },
  ],
  "class-pools-exist": [
    {
      on: withPools(machine({ labels })),
      config: { externalPools: ["far"] },
      passes: rules({ nodepools: ["web", "far"] }),
      fails: rules({ nodepools: ["wbe"] }),
      says: /"wbe", which is no pool/,
    },
    {
      on: withPools({}),
      passes: families("n2"),
      fails: rules({ nodepools: ["web"] }),
      says: /does not serve this class/,
    },
  ],
  "no-inline-node-pools": [
    {
      on: [(cloud) => [inlinePool({}), ourPool({ cloud })]],
      passes: { kind: "gce", project: "my-project" },
      fails: { kind: "gke", project: "my-project", location: "us-central1" },
      says: /would replace the cluster/,
    },
  ],
  "peak-extra-machines": [
    {
      on: POOLS,
      config: { maxMachines: 2 },
      passes: surge(2),
      fails: blueGreen({}),
      says: /add 3 machines, and the limit is 2/,
    },
  ],
  "pool-size": [
    {
      on: POOLS,
      config: { maxNodes: 5 },
      passes: { nodeCount: 5 },
      fails: { nodeLocations: ["us-central1-a", "us-central1-b"] },
      says: /allows 6 nodes/,
    },
  ],
  "allowed-families": [
    { on: POOLS, config: { families: ["n2"] }, passes: {}, fails: gpus(), says: /family g2.*\(n2\)/ },
    {
      on: CLASSES,
      config: { families: ["n2"] },
      passes: families("n2"),
      fails: rules({ minCores: 4 }),
      says: /leaves the family open/,
    },
  ],
  "allowed-gpus": [
    { on: POOLS, config: { types: [] }, passes: {}, fails: gpus(), says: /nvidia-l4/ },
    {
      on: CLASSES,
      config: { types: ["nvidia-l4"] },
      passes: rules({ gpu: { type: "nvidia-l4" } }),
      fails: rules({ gpu: { type: "nvidia-tesla-t4" } }),
      says: /nvidia-tesla-t4/,
    },
  ],
  "encrypted-boot-disks": [
    { on: POOLS, passes: machine({ bootDiskKmsKey: KEY }), fails: {}, says: /bootDiskKmsKey is required/ },
    {
      on: CLASSES,
      passes: rules({ storage: { bootDiskKMSKey: KEY } }, { nodepools: ["web"] }),
      fails: families("n2"),
      says: /bootDiskKMSKey is required/,
    },
  ],
  "no-forced-drain": [
    {
      on: [ourPool, ourClass],
      passes: { drain: { onTimeout: "skip" } },
      fails: { drain: { onTimeout: "force" } },
      says: /"force"/,
    },
    { on: [ourPool, ourClass], passes: { teardown: false }, fails: { teardown: true }, says: /without a drain/ },
    {
      on: [ourPool],
      passes: { drain: {} },
      fails: { drain: { deleteUnhealthyPods: true } },
      says: /past their budgets/,
    },
    {
      on: [ourPool],
      passes: { drain: { rules: [{ namespace: "a", behavior: "wait" }] } },
      fails: { drain: { rules: [{ namespace: "a", behavior: "skip" }] } },
      says: /"skip" rule/,
    },
  ],
  "require-notification": [
    { on: OWN_POOLS, passes: { notify: { url: "https://chat.example" } }, fails: {}, says: /^notify is required/ },
  ],
  "require-window": [
    {
      on: OWN_POOLS,
      passes: { maintenanceWindows: [{ startTime: "02:00", duration: "2h" }] },
      fails: { maintenanceWindows: [] },
      says: /^maintenanceWindows is required/,
    },
  ],
  "require-health-check": [
    {
      on: [ourPool],
      passes: { health: { http: { url: "https://app.example" } } },
      fails: { health: {} },
      says: /^health.http or/,
    },
  ],
  "minimum-soak": [
    {
      on: POOLS,
      config: { duration: "1h" },
      passes: blueGreen({}),
      fails: blueGreen({ nodePoolSoakDuration: "600s" }),
      says: /is 10m, and the minimum is 1h/,
    },
  ],
  "spot-only-class": [
    { on: CLASSES, passes: rules({ spot: true }, { spot: false }), fails: rules({ spot: true }), says: /all Spot/ },
  ],
  "unreachable-rule": [
    {
      on: CLASSES,
      passes: families("n2", "n2d"),
      fails: families("n2", "n2d", "n2"),
      says: /priorities\[2\] asks for the same as priorities\[0\]/,
    },
  ],
  "mixed-architectures": [{ on: CLASSES, passes: families("n2", "n2d"), fails: families("n2", "t2a"), says: /arm64/ }],
  "mixed-disk-types": [
    { on: CLASSES, passes: families("n2", "c3"), fails: families("n2", "n4"), says: /Hyperdisk/ },
    {
      on: [ourPool],
      passes: { fallback: [{ machineFamily: "n2d" }] },
      fails: { fallback: [{ machineFamily: "n4" }] },
      says: /fallback\[0\] takes Hyperdisk/,
    },
  ],
  "scarce-machines": [
    {
      on: POOLS,
      passes: { ...gpus(specific("mine")), ...surge(0, 1) },
      fails: { ...gpus(), ...surge(0, 1) },
      says: /maxUnavailable is 1/,
    },
  ],
  "closed-budget": [
    { on: [budget], passes: { maxUnavailable: 1 }, fails: { maxUnavailable: 0 }, says: /no pod can be evicted/ },
    { on: [budget], passes: { minAvailable: "90%" }, fails: { minAvailable: "100%" }, says: /100%/ },
  ],
};
