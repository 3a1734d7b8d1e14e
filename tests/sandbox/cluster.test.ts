import assert from "node:assert/strict";
import { createHash, randomBytes, X509Certificate } from "node:crypto";
import type { V1ConfigMap, V1Job, V1Node, V1Pod } from "@kubernetes/client-node";
import { parse } from "yaml";
import type { KubeClient } from "../../sdk/kubernetes/client.js";
import { type TestSandbox, testSandbox } from "../support/sandbox.js";
import { bootDisk, computeClient, type InstanceBody, ZONE } from "./compute-client.js";
import { eventually } from "../support/waiting.js";

const PODS = "/api/v1/namespaces/default/pods";
const containers = [{ name: "app", image: "app" }];
const isReady = (object?: V1Pod | V1Node) =>
  object?.status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;

describe("a sandbox's cluster", () => {
  let box: TestSandbox;
  let kube: KubeClient;

  beforeEach(async () => {
    box = await testSandbox({ boot: "0s", podStart: "0s", podStop: "0s" });
    kube = box.client;
  });

  async function issueToken(expiration = new Date(Date.now() + 600_000)) {
    const [id, secret] = [3, 8].map((bytes) => randomBytes(bytes).toString("hex"));
    await kube.post("/api/v1/namespaces/kube-system/secrets", {
      metadata: { name: `bootstrap-token-${id}` },
      type: "bootstrap.kubernetes.io/token",
      stringData: { "token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true", expiration },
    });
    return `${id}.${secret}`;
  }

  /** Finds the cluster as `kubeadm join` does. */
  async function discover() {
    const { data } = await kube.get<V1ConfigMap>("/api/v1/namespaces/kube-public/configmaps/cluster-info");
    const { cluster } = parse(data?.kubeconfig ?? "").clusters[0];
    const { publicKey } = new X509Certificate(Buffer.from(cluster["certificate-authority-data"], "base64"));
    const hash = createHash("sha256").update(publicKey.export({ type: "spki", format: "der" }));
    return { apiServer: new URL(cluster.server).host, caCertHash: `sha256:${hash.digest("hex")}` };
  }

  async function launch(name: string, settings: object = {}, body: InstanceBody = {}) {
    const usual = { token: await issueToken(), version: "1.34.1", providerId: `gce://p/${ZONE}/${name}` };
    const value = JSON.stringify({ ...usual, ...(await discover()), ...settings });
    await computeClient(box.cloud).create(name, { metadata: { items: [{ key: "nodepools-join", value }] }, ...body });
  }

  const nodeOf = (name: string) => kube.find<V1Node>(`/api/v1/nodes/${name}`);
  const podOf = (name: string) => kube.find<V1Pod>(`${PODS}/${name}`);
  const on = (node: string) => ({ containers, nodeSelector: { "kubernetes.io/hostname": node } });
  const runPod = (name: string, node: string) => kube.post(PODS, { metadata: { name }, spec: on(node) });
  const readyPod = (name: string) => eventually(async () => isReady(await podOf(name)));
  const joinError = (name: string) =>
    eventually(async () => (await box.machines()).find((machine) => machine.name === name)?.joinError);

  it("registers a machine's node under the machine's own token, as its metadata describes", async () => {
    const token = await issueToken();
    const taint = { key: "gpu", value: "yes", effect: "NoSchedule" };
    const settings = { token, labels: { team: "ml" }, taints: [taint], maxPods: 16 };
    await launch("gpu", settings, { machineType: "g2-standard-4" });

    const { metadata, spec, status } = await eventually(() => nodeOf("gpu"));
    assert.equal(metadata?.labels?.team, "ml");
    assert.equal(metadata?.labels?.["topology.kubernetes.io/zone"], ZONE);
    assert.deepEqual(spec?.taints?.[0], taint);
    assert.equal(spec?.providerID, `gce://p/${ZONE}/gpu`);
    assert.equal(status?.nodeInfo?.kubeletVersion, "v1.34.1");
    assert.deepEqual([status?.allocatable?.pods, status?.allocatable?.["nvidia.com/gpu"]], ["16", "1"]);
    await eventually(() => kube.find("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/gpu"));
    const user = `system:bootstrap:${token.slice(0, 6)}`;
    await eventually(async () => (await box.requests(user)).some((it) => it.resource === "nodes" && it.code === 201));
  });

  it("keeps out a machine with an expired token, an unknown token, the wrong authority or a bad image", async () => {
    await launch("expired", { token: await issueToken(new Date(0)) });
    await launch("revoked", { token: "abcdef.0123456789abcdef" });
    await launch("mistrusting", { caCertHash: "sha256:00" });
    await launch("bad-image", {}, { disks: bootDisk("global/images/never-joins") });

    const reasons = { expired: /401/, revoked: /401/, mistrusting: /caCertHash/, "bad-image": /never joins/ };
    for (const [name, reason] of Object.entries(reasons)) {
      assert.match(await joinError(name), reason);
      assert.equal(await nodeOf(name), undefined);
    }
  });

  it("runs a scheduled pod, and removes it once it is deleted", async () => {
    await launch("plain");
    await runPod("web", "plain");
    await readyPod("web");
    await kube.delete(`${PODS}/web`);
    await eventually(async () => !(await podOf("web")));
  });

  it("completes a Job that has a run time", async () => {
    await launch("batch");
    const jobs = "/apis/batch/v1/namespaces/default/jobs";
    const metadata = { annotations: { "sandbox.nodepools.internal/run-time": "10ms" } };
    const template = { metadata, spec: { ...on("batch"), restartPolicy: "Never" } };
    await kube.post(jobs, { metadata: { name: "once" }, spec: { template } });
    await eventually(async () => (await kube.get<V1Job>(`${jobs}/once`)).status?.succeeded);
  });

  it("readies only DaemonSet pods on an image that breaks pods", async () => {
    await launch("broken", {}, { disks: bootDisk("global/images/breaks-pods") });
    await runPod("victim", "broken");
    const labels = { app: "agent" };
    await kube.post("/apis/apps/v1/namespaces/default/daemonsets", {
      metadata: { name: "agent" },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: on("broken") } },
    });
    await eventually(async () => (await kube.list<V1Pod>(PODS, { labelSelector: "app=agent" })).some(isReady));
    await eventually(async () => (await podOf("victim"))?.status?.phase === "Running");
    assert.equal(isReady(await podOf("victim")), false);
  });

  it("does nothing for a partitioned machine, and catches up once it is reconnected", async () => {
    await Promise.all([launch("cut-off"), launch("connected")]);
    await runPod("stuck", "cut-off");
    await readyPod("stuck");

    await box.partition("cut-off");
    await kube.delete(`${PODS}/stuck`);
    await kube.patch("/api/v1/nodes/cut-off/status", {
      status: { conditions: [{ type: "Ready", status: "Unknown" }] },
    });
    await runPod("later", "connected");
    await readyPod("later");
    assert.ok(await podOf("stuck"));
    assert.equal(isReady(await nodeOf("cut-off")), false);

    await box.partition("cut-off", false);
    await eventually(async () => isReady(await nodeOf("cut-off")) && !(await podOf("stuck")));
  });

  it("leaves the Node of a preempted machine behind, as a cluster with no cloud controller does", async () => {
    await launch("spot", {}, { scheduling: { provisioningModel: "SPOT", instanceTerminationAction: "DELETE" } });
    await eventually(() => nodeOf("spot"));
    await box.preempt("spot");
    const events = (await box.history()).filter(({ name }) => name === "spot").map(({ type }) => type);
    assert.deepEqual(events, ["created", "deleted"]);
    assert.ok(await nodeOf("spot"));
  });

  it("serves mutating admission policies", async () => {
    assert.deepEqual(await kube.list("/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicies"), []);
  });

  it("changes only the timings given", async () => {
    const timings = { boot: "0ms", podStart: "0ms", podStop: "0ms", operation: "10ms" };
    assert.deepEqual(await box.timings({ operation: "0.01s" }), timings);
    assert.deepEqual(await box.timings(), timings);
  });

  it("explains a fault that cannot be injected", async () => {
    await assert.rejects(box.stock("n2-standard-4", -1), /family must be one of.*\n.*count must be at least 0/);
    await assert.rejects(box.preempt("nobody"), /no machine "nobody"/);
    await assert.rejects(box.loseReplies(1, "insert"), /instances\.insert/);
  });

  it("carries on after a restart of the API server", async () => {
    await launch("survivor");
    await eventually(() => nodeOf("survivor"));
    await box.restartApiServer();
    await runPod("afterwards", "survivor");
    await readyPod("afterwards");
  });
});
