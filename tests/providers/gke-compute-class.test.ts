/** `COMPUTE_CLASS_CORPUS` names a folder with Google's definition as `crd.yaml`, and valid `manifests/`. */
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { readClassManifests } from "../../sdk/manifests/load.js";
import { testSandbox } from "../support/sandbox.js";
import { poolStack } from "../support/stack.js";

const CLASSES = "/apis/cloud.google.com/v1/computeclasses";

const program = (statements: string) => `
  import * as k8s from "@pulumi/kubernetes";
  import { GkeComputeClass } from "pulumi-nodepools/components";
  const options = { providers: [new k8s.Provider("sandbox", { kubeconfig: sandbox().kubeconfig })] };
  ${statements}
`;

/** The server may add defaults. */
function assertHolds(stored: unknown, given: unknown, path: string) {
  if (given === null) return;
  if (typeof given !== "object") return assert.equal(stored, given, path);
  for (const [key, value] of Object.entries(given)) {
    assertHolds((stored as Record<string, unknown> | undefined)?.[key], value, `${path}.${key}`);
  }
}

describe("GkeComputeClass, through the real Kubernetes provider and Google's definition", () => {
  it("creates, changes and deletes classes from arguments and from public manifests, with nothing dropped", async () => {
    const corpus = resolve(process.env.COMPUTE_CLASS_CORPUS ?? assert.fail("Set COMPUTE_CLASS_CORPUS to a folder"));
    const sandbox = await testSandbox();
    sandbox.spoil();
    const stack = await poolStack(sandbox);
    await stack.start("config", "set", "--path", "pulumi:disable-default-providers[0]", "kubernetes").succeeds();
    await stack.kubectl("apply", "--server-side", "-f", join(corpus, "crd.yaml"));
    await stack.kubectl("wait", "--for=condition=Established", "-f", join(corpus, "crd.yaml"));

    const files = readdirSync(join(corpus, "manifests")).map((name) => join(corpus, "manifests", name));
    const manifests = files
      .flatMap(readClassManifests)
      // GKE turns on auto-creation for Autopilot before the definition's rules see the class.
      .filter(({ spec }) => !spec.autopilot?.enabled || spec.nodePoolAutoCreation?.enabled)
      .map((it, index) => ({ ...it, metadata: { ...it.metadata, name: `public-${index}` } }));
    const declare = (minCores: number) =>
      stack.declare(
        program(`
          new GkeComputeClass("web", { priorities: [{ machineFamily: "n2", minCores: pulumi.output(${minCores}) }] }, options);
          for (const manifest of ${JSON.stringify(manifests)}) new GkeComputeClass(manifest.metadata.name, { manifest }, options);
        `),
      );
    const specOf = async (name: string) => (await sandbox.client.find<{ spec: unknown }>(`${CLASSES}/${name}`))?.spec;

    declare(4);
    await stack.up();
    for (const { metadata, spec } of manifests) assertHolds(await specOf(metadata.name), spec, metadata.name);
    await stack.preview("--expect-no-changes");

    declare(-1);
    assert.match((await stack.startUp().fails()).output, /spec.priorities\[0\].minCores must be at least 0/);
    declare(8);
    await stack.up();
    assertHolds(await specOf("web"), { priorities: [{ minCores: 8 }], whenUnsatisfiable: "DoNotScaleUp" }, "web");

    await stack.destroy();
    assert.deepEqual(await sandbox.client.list(CLASSES), []);
  });
});
