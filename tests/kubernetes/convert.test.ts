import assert from "node:assert/strict";
import type * as k8s from "@kubernetes/client-node";
import { admits } from "../../sdk/engine/scheduling/fit.js";
import { matches } from "../../sdk/engine/scheduling/selector.js";
import { fromNodePatch, toNode } from "../../sdk/kubernetes/convert/nodes.js";
import { toVolume } from "../../sdk/kubernetes/convert/storage.js";
import { toResources } from "../../sdk/kubernetes/convert/values.js";
import { toPdb, toDaemonSet, toPod } from "../../sdk/kubernetes/convert/workloads.js";

const container = (cpu: string, more = {}) => ({ name: cpu, resources: { requests: { cpu } }, ...more });
const sidecar = (cpu: string, more = {}) => container(cpu, { restartPolicy: "Always", ...more });

const podOf = (spec: Partial<k8s.V1PodSpec>, metadata: k8s.V1ObjectMeta = {}, status?: k8s.V1PodStatus) =>
  toPod({ metadata: { namespace: "shop", ...metadata }, spec: { containers: [], ...spec }, status });

const repelling = (term: Partial<k8s.V1PodAffinityTerm>) =>
  podOf(
    {
      affinity: {
        podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: "k", ...term }] },
      },
    },
    { labels: { track: "blue" } },
  ).placement;

describe("reading Kubernetes objects", () => {
  it("reads each spelling of a quantity exactly", () => {
    const cpus = ["1.1", "250m", "2", "1500u", "1e1"].map((cpu) => toResources({ cpu }).cpu);
    assert.deepEqual(cpus, [1100, 250, 2000, 2, 10_000]);
    const bytes = ["1.5Gi", "129M", "12e6", "1k", "1500m"].map((memory) => toResources({ memory }).memory);
    assert.deepEqual(bytes, [1.5 * 2 ** 30, 129e6, 12e6, 1000, 2]);
  });

  it("reserves the larger of what a pod needs to start and to run, plus its overhead", () => {
    const cpuOf = (spec: Partial<k8s.V1PodSpec>) => podOf(spec).placement.requests.cpu;
    const containers = [container("1"), container("2")];
    assert.equal(cpuOf({ containers, initContainers: [container("2")], overhead: { cpu: "100m" } }), 3100);
    assert.equal(cpuOf({ containers, initContainers: [container("4"), sidecar("2")] }), 5000);
    assert.equal(cpuOf({ containers, initContainers: [sidecar("2"), container("4")] }), 6000);
    assert.equal(cpuOf({ containers, resources: { requests: { cpu: "8" } } }), 8000);
  });

  it("counts what a container still holds while it shrinks", () => {
    const status = {
      containerStatuses: [{ ...container("4"), name: "1", image: "", imageID: "", ready: true, restartCount: 0 }],
    };
    assert.equal(podOf({ containers: [container("1")] }, {}, status).placement.requests.cpu, 4000);
  });

  it("names a ReplicaSet as the owner only where there is no Deployment", () => {
    const ownerReferences = [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: "web-5d9", uid: "", controller: true }];
    const labels = { "pod-template-hash": "5d9" };
    assert.deepEqual(podOf({}, { ownerReferences, labels }).owner, { kind: "Deployment", name: "web" });
    assert.deepEqual(podOf({}, { ownerReferences }).owner, { kind: "ReplicaSet", name: "web-5d9" });
    assert.equal(
      podOf({}, { ownerReferences: ownerReferences.map((it) => ({ ...it, controller: false })) }).owner,
      undefined,
    );
  });

  it("counts only named claims", () => {
    const volumes = [
      { name: "a", emptyDir: { medium: "Memory" } },
      { name: "b", ephemeral: {} },
      { name: "c", persistentVolumeClaim: { claimName: "data" } },
    ];
    assert.deepEqual(podOf({ volumes }).claims, ["data"]);
  });

  it("resolves the namespaces and the label keys of an affinity term", () => {
    const namespacesOf = (term: Partial<k8s.V1PodAffinityTerm>) => repelling(term).podAntiAffinity?.[0]?.namespaces;
    assert.deepEqual(namespacesOf({}), ["shop"]);
    assert.equal(namespacesOf({ namespaceSelector: {} }), "all");
    const byName = { matchLabels: { "kubernetes.io/metadata.name": "b" } };
    assert.deepEqual(namespacesOf({ namespaces: ["a"], namespaceSelector: byName }), ["a", "b"]);

    const selects = (term: Partial<k8s.V1PodAffinityTerm>) =>
      ["blue", "green"].filter((track) => matches(repelling(term).podAntiAffinity?.[0]?.selector ?? [], { track }));
    assert.deepEqual(selects({}), []);
    assert.deepEqual(selects({ labelSelector: {}, matchLabelKeys: ["track", "absent"] }), ["blue"]);
    assert.deepEqual(selects({ labelSelector: {}, mismatchLabelKeys: ["track"] }), ["green"]);
  });

  it("keeps only the hard spread constraints, with their defaults", () => {
    const common = { topologyKey: "zone", maxSkew: 1, labelSelector: {} };
    const topologySpreadConstraints = ["DoNotSchedule", "ScheduleAnyway"].map((it) => ({
      ...common,
      whenUnsatisfiable: it,
    }));
    assert.deepEqual(podOf({ topologySpreadConstraints }).placement.spread, [
      { selector: [], topologyKey: "zone", maxSkew: 1, honorAffinity: true, honorTaints: false },
    ]);
  });

  it("names a constraint that fit does not model", () => {
    assert.equal(podOf({ schedulerName: "default-scheduler" }).placement.unsupported, undefined);
    assert.equal(podOf({ schedulerName: "volcano" }).placement.unsupported, "schedulerName volcano");
    assert.equal(podOf({ resourceClaims: [{ name: "gpu" }] }).placement.unsupported, "resourceClaims");
    assert.equal(repelling({ namespaceSelector: { matchLabels: { team: "a" } } }).unsupported, "namespaceSelector");
  });

  it("shares one placement and one label map among equal pods", () => {
    const [a, b] = ["a", "b"].map((name) => podOf({ containers: [container("1")] }, { name, labels: { app: "web" } }));
    assert.ok(a && a.placement === b?.placement && a.labels === b.labels);
  });

  it("gives a DaemonSet the defaults and tolerations that its pods will get", () => {
    const containers = [{ name: "a", resources: { limits: { cpu: "1" } }, ports: [{ containerPort: 9100 }] }];
    const { placement } =
      toDaemonSet({ spec: { selector: {}, template: { spec: { containers, hostNetwork: true } } } }) ?? assert.fail();
    assert.deepEqual([placement.requests, placement.hostPorts], [{ cpu: 1000 }, ["TCP/9100"]]);
    const tainted = (key: string) => toNode({ spec: { taints: [{ key, effect: "NoSchedule" }] } });
    assert.ok(admits(tainted("node.kubernetes.io/network-unavailable"), placement));
    assert.ok(!admits(tainted("dedicated"), placement));
  });

  it("leaves out a budget with no selector, and knows when one's status is behind", () => {
    assert.equal(toPdb({ spec: {} }), undefined);
    const budget = toPdb({ metadata: { generation: 1 }, spec: { selector: {} } });
    assert.deepEqual([budget?.selector, budget?.stale, budget?.allowed], [[], true, 0]);
  });

  it("writes another's taint back with the time at which it was added", () => {
    const taints = [{ key: "theirs", effect: "NoExecute", timeAdded: new Date(0) }];
    const node = toNode({ spec: { taints } });
    assert.deepEqual(fromNodePatch(node, { taints: node.taints }).spec.taints, taints);
  });

  it("calls a volume local when it is tied to one node, and not to a zone", () => {
    const tiedTo = (key: string) => {
      const nodeSelectorTerms = [{ matchExpressions: [{ key, operator: "In", values: ["x"] }] }];
      return toVolume({
        spec: { claimRef: {}, nodeAffinity: { required: { nodeSelectorTerms } } },
        status: { phase: "Bound" },
      });
    };
    const keys = ["kubernetes.io/hostname", "topology.topolvm.io/node", "topology.gke.io/zone"];
    assert.deepEqual(
      keys.map((key) => tiedTo(key)?.volume.local),
      [true, true, false],
    );
    assert.equal(toVolume({ spec: { claimRef: {} }, status: { phase: "Released" } }), undefined);
  });
});
