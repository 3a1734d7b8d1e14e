import assert from "node:assert/strict";
import type { V1Pod } from "@kubernetes/client-node";
import { testSandbox } from "../support/sandbox.js";
import { pool, poolStack } from "../support/stack.js";
import { isReady } from "../support/workloads.js";

const NAMESPACE = "/api/v1/namespaces/nodepools-system";

const program = (transforms = "[]") => `
  import * as k8s from "@pulumi/kubernetes";
  import { NodePoolController } from "pulumi-nodepools/components";
  const provider = new k8s.Provider("sandbox", { kubeconfig: sandbox().kubeconfig });
  new NodePoolController(
    "controller",
    { image: "nodepools:test", googleCredentials: { secretName: "google" }, serviceAccountAnnotations: { team: "infra" } },
    { providers: [provider], transformations: ${transforms} },
  );
`;

/** A cluster with no nodes runs no pods. */
const WITHOUT_WAITING = `[({ props, opts }) => ({
  opts,
  props: { ...props, metadata: { ...props.metadata, annotations: { "pulumi.com/skipAwait": "true" } } },
})]`;

describe("NodePoolController, through the real Kubernetes provider", () => {
  async function stackOn(sandbox: Awaited<ReturnType<typeof testSandbox>>) {
    const stack = await poolStack(sandbox, { name: "controller" });
    // A child that did not get the component's provider would now fail.
    await stack.start("config", "set", "--path", "pulumi:disable-default-providers[0]", "kubernetes").succeeds();
    return stack;
  }

  it("creates the namespace in a new cluster, and leaves it behind", async () => {
    const sandbox = await testSandbox();
    assert.equal(await sandbox.client.find(NAMESPACE), undefined);
    const stack = await stackOn(sandbox);
    stack.declare(program(WITHOUT_WAITING));
    await stack.preview();
    await stack.up();
    await stack.destroy();
    assert.equal(await stack.kubectl("get", "namespace/nodepools-system", "-o", "jsonpath={.status.phase}"), "Active");
  });

  it("adopts the pools' namespace, runs two restricted pods apart, and takes only its own objects away", async () => {
    const sandbox = await testSandbox();
    sandbox.spoil();
    const pools = await poolStack(sandbox);
    pools.declare(pool("web"));
    await pools.up();
    await pools.kubectl("label", "namespace/nodepools-system", "pod-security.kubernetes.io/enforce=restricted");

    const stack = await stackOn(sandbox);
    stack.declare(program());
    await stack.up();
    const pods = await sandbox.client.list<V1Pod>(`${NAMESPACE}/pods`);
    assert.equal(new Set(pods.filter(isReady).map(({ spec }) => spec?.nodeName)).size, 2);
    await stack.preview("--expect-no-changes");

    await stack.destroy();
    const kinds = "deployments,pdb,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";
    assert.equal(await stack.kubectl("get", kinds, "-A", "-l", "app.kubernetes.io/name=nodepools-controller"), "");
    assert.equal(await stack.kubectl("get", "namespace/nodepools-system", "-o", "jsonpath={.status.phase}"), "Active");
    assert.equal((await sandbox.client.list(`${NAMESPACE}/secrets`)).length, 1);
  });
});
