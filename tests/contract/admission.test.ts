import assert from "node:assert/strict";
import type { V1ObjectMeta, V1Pod, V1PodSpec } from "@kubernetes/client-node";
import { parse } from "yaml";
import { Admission, describeGaps } from "../../sdk/kubernetes/admission.js";
import { connect } from "../../sdk/kubernetes/index.js";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { Label, NAMESPACE } from "../../sdk/spec/names.js";
import { defer } from "../support/cleanup.js";
import { testSandbox } from "../support/sandbox.js";
import { eventually } from "../support/waiting.js";
import { storedClass } from "../support/stored.js";
import { podTemplate } from "../support/workloads.js";

const BATCH = { [Label.computeClass]: "batch" };
const DAEMON = { ownerReferences: [{ apiVersion: "apps/v1", kind: "DaemonSet", name: "logs", uid: "1" }] };
const MIRROR = { annotations: { "kubernetes.io/config.mirror": "1" } };

const needs = (key: string, operator: string, ...values: string[]) => ({ key, operator, values });
const IN_BATCH = needs(Label.computeClass, "In", "batch");
function affinity(...terms: ReturnType<typeof needs>[][]) {
  const nodeSelectorTerms = terms.map((matchExpressions) => ({ matchExpressions }));
  return { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } } };
}

async function withClass() {
  const sandbox = await testSandbox();
  const { client } = sandbox;
  const cluster = connect(sandbox);
  defer(cluster.close);
  await cluster.install();
  const { uid } = await cluster.classes.create("batch", storedClass());
  const admission = new Admission(sandbox, "batch");
  defer(() => admission.remove().finally(admission.close));
  const accounts = `${pathOf("namespaces", { name: NAMESPACE })}/serviceaccounts`;
  await eventually(() => client.find(`${accounts}/default`));

  /** The class that the admitted pod selects, and those that it tolerates. */
  async function admit(spec: Partial<V1PodSpec>, metadata: V1ObjectMeta = {}) {
    const pod = await client.request<V1Pod>("POST", pathOf("pods", { namespace: metadata.namespace ?? "default" }), {
      query: { dryRun: "All" },
      body: { metadata: { name: "pod", ...metadata }, spec: podTemplate("pod", { spec }).spec },
    });
    const tolerated = pod.spec?.tolerations?.flatMap((it) => (it.key === Label.computeClass ? it.value : []));
    return [pod.spec?.nodeSelector?.[Label.computeClass], String(tolerated ?? "")];
  }
  return { sandbox, client, accounts, admission, uid, admit };
}

describe("asking for a compute class", () => {
  it("adds the toleration once, and rejects a pod that also selects Spot or a family", async () => {
    const { admission, uid, admit } = await withClass();
    assert.equal(await admission.isIncomplete(), true);
    assert.deepEqual(await admission.install(uid), {});
    assert.equal(await admission.isIncomplete(), false);
    const tolerations = [{ key: Label.computeClass, value: "batch" }];
    assert.deepEqual(await admit({ nodeSelector: BATCH }), ["batch", "batch"]);
    assert.deepEqual(await admit({ nodeSelector: BATCH, tolerations }), ["batch", "batch"]);
    assert.deepEqual(await admit(affinity([IN_BATCH])), [undefined, "batch"]);
    assert.deepEqual(await admit({}), [undefined, ""]);

    const spot = { [Label.spot]: "true" };
    const family = needs(Label.machineFamily, "In", "n2");
    for (const spec of [
      { nodeSelector: { ...BATCH, ...spot } },
      { nodeSelector: { ...BATCH, [Label.machineFamily]: "n2" } },
      { nodeSelector: BATCH, ...affinity([family]) },
      { nodeSelector: spot, ...affinity([IN_BATCH]) },
      affinity([IN_BATCH, family]),
    ])
      await assert.rejects(admit(spec), /compute class batch cannot also select/);
    await admit(affinity([IN_BATCH], [family]));
    await admit(affinity([IN_BATCH, needs(Label.spot, "DoesNotExist")]));
    assert.deepEqual(await admit({ nodeSelector: { ...BATCH, ...spot } }, DAEMON), ["batch", "batch"]);
    assert.deepEqual(await admit({ nodeSelector: { [Label.computeClass]: "other", ...spot } }), ["other", ""]);
  });

  it("gives a namespace's default only to pods that name no class and are free to go anywhere", async () => {
    const { client, admission, uid, admit } = await withClass();
    const setDefault = (value: string | null) =>
      client.patch(pathOf("namespaces", { name: "default" }), {
        metadata: { labels: { [Label.defaultComputeClass]: value } },
      });
    await setDefault("batch");
    defer(() => setDefault(null));
    await admission.install(uid);
    assert.deepEqual(await admit({}), ["batch", "batch"]);
    assert.deepEqual(await admit({ nodeSelector: { disk: "ssd" } }), ["batch", "batch"]);
    assert.deepEqual(await admit({ nodeSelector: { [Label.computeClass]: "other" } }), ["other", ""]);
    await assert.rejects(admit({ nodeSelector: { [Label.spot]: "true" } }), /cannot also select/);
    for (const untouched of [
      () => admit(affinity([needs(Label.computeClass, "DoesNotExist")])),
      () => admit({}, DAEMON),
      () => admit({ nodeName: "node" }),
      () => admit({ nodeName: "node" }, MIRROR),
      () => admit({}, { namespace: NAMESPACE }),
    ])
      assert.deepEqual(await untouched(), [undefined, ""]);
  });

  it("says what to write instead when it may not install the policies, and shows no lasting diff", async () => {
    const { sandbox, client, accounts, uid } = await withClass();
    const { status } = await client.post<{ status: { token: string } }>(`${accounts}/default/token`, {});
    const config = parse(sandbox.kubeconfig);
    config.users[0].user = { token: status.token };
    const admission = new Admission({ kubeconfig: JSON.stringify(config) }, "batch");
    defer(admission.close);
    assert.match(
      describeGaps("batch", await admission.install(uid)).join("\n"),
      /may not write a Mutating.*nodeSelector: .*tolerations: .*"batch".*\n.*may not write a Validating/,
    );
    assert.equal(await admission.isIncomplete(), false);
    await admission.remove();
  });
});
