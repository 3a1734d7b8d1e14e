import assert from "node:assert/strict";
import { classSchema } from "../../sdk/spec/compute-class.js";
import { problemsOf } from "../../sdk/spec/parse.js";
import { poolSchema } from "../../sdk/spec/pool.js";
import { VALID, withConfig } from "./inputs.js";

const cloud = { kind: "gke", project: "example", location: "us-central1", cluster: "main" };
const refused = (changes: object) => problemsOf(poolSchema, { ...VALID, ...changes }).map(({ field }) => field);

describe("a pool's inputs, against its cloud", () => {
  it("cannot give machines another owner, or other means of joining", () => {
    const owner = withConfig({ resourceLabels: { "nodepools-owner": "x" } });
    for (const on of [{}, { cloud }]) assert.deepEqual(refused({ ...owner, ...on }), ["nodeConfig.resourceLabels"]);
    assert.deepEqual(refused(withConfig({ metadata: { "nodepools-join": "{}" } })), ["nodeConfig.metadata"]);
    assert.deepEqual(refused({ cloud, ...withConfig({ metadata: { "kube-env": "" } }) }), ["nodeConfig.metadata"]);
  });

  it("are refused all at once, by name, where GKE cannot honour them", () => {
    const config = { flexStart: true, maxRunDuration: "1d", startupScript: "x", image: "x", instanceTemplate: "x" };
    const fallback = [{ machineFamily: "n2d", flexStart: { enabled: true } }];
    assert.deepEqual(refused({ cloud, ...withConfig(config), networkConfig: { network: "x" }, fallback }), [
      ...Object.keys(config).map((field) => `nodeConfig.${field}`),
      "networkConfig.network",
      "fallback[0].flexStart",
    ]);
  });

  it("must keep to the region of a regional or a zonal GKE cluster", () => {
    assert.deepEqual(refused({ cloud: { ...cloud, location: "us-central1-c" } }), []);
    assert.deepEqual(refused({ cloud, nodeLocations: ["europe-west1-b"] }), ["nodeLocations"]);
  });

  it("leave compute classes to GKE's own autoscaler", () => {
    const labels = { "cloud.google.com/compute-class": "batch" };
    assert.deepEqual(refused({ cloud, ...withConfig({ labels }) }), ["nodeConfig.labels"]);
    const [problem] = problemsOf(classSchema, { name: "batch", cloud, priorities: [{ machineFamily: "n2" }] });
    assert.match(`${problem?.field} ${problem?.message}`, /^cloud.kind .*GkeComputeClass/);
  });
});
