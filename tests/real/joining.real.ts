import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { V1Node } from "@kubernetes/client-node";
import { loadMachines } from "../../sdk/clouds/index.js";
import { issueJoinToken } from "../../sdk/kubernetes/join.js";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import type { Join, MachineRequest } from "../../sdk/runtime/ports.js";
import { HOUR } from "../../sdk/spec/duration.js";
import { Label } from "../../sdk/spec/names.js";
import { OWNER, requestFor, ZONE } from "../support/machines.js";
import { watchUntil } from "../support/waiting.js";
import { isReady } from "../support/workloads.js";
import { realRig } from "./rig/rig.js";

/** Creates a machine through the driver. Gives its ready node, and the packages that its script asked apt for. */
async function joined(change: (request: MachineRequest) => void = () => {}, joinChange: Partial<Join> = {}) {
  const rig = await realRig();
  const name = "web-012345-real";
  const request = { ...requestFor(name), join: { ...(await issueJoinToken(rig.client, name, HOUR)), ...joinChange } };
  request.template.version = rig.version;
  change(request);
  const machine = await (await loadMachines(rig.cloud, OWNER)).create(request);
  const node = await watchUntil(rig.client, pathOf("nodes"), {}, (nodes: V1Node[]) => nodes.find(isReady));
  const calls = readFileSync(join(rig.diskOf(name), "log/stand-ins.log"), "utf8");
  return { machine, node, installed: calls.match(/(?<=^apt-get install .*packages ).*/gm) ?? [] };
}

describe("the default startup script, on a real machine", () => {
  it("joins with the pool's labels, taints and pod limit, and installs nothing that the image has", async () => {
    const taint = { key: "team", value: "red", effect: "NoSchedule" } as const;
    const { machine, node, installed } = await joined((request) => {
      request.taints = [taint];
      request.template.maxPodsPerNode = 16;
    });
    const { metadata, spec, status } = node;
    assert.deepEqual(
      [spec?.providerID, metadata?.labels?.[Label.pool], metadata?.labels?.[Label.zone], status?.allocatable?.pods],
      [machine.providerId, "web", ZONE, "16"],
    );
    assert.deepEqual([spec?.taints?.find(({ key }) => key === "team"), installed], [taint, []]);
  });

  it("installs an older pool's kubelet with conntrack, and keeps the kubeadm of the control plane", async () => {
    const { installed } = await joined(({ template }) => (template.version = "1.32.4"));
    assert.deepEqual(installed, ["kubelet=1.32.4-* conntrack"]);
  });

  it("installs the kubeadm of a control plane that is newer than the image", async () => {
    const { installed } = await joined(undefined, { clusterVersion: "1.35.2" });
    assert.deepEqual(installed, ["kubeadm=1.35.* conntrack"]);
  });

  it("gives the kubelet extra flags, and has it await a cloud controller", async () => {
    const { node } = await joined(({ template: { nodeConfig } }) => {
      nodeConfig.externalCloudProvider = true;
      nodeConfig.kubeletExtraArgs = { "pods-per-core": "1", "eviction-hard": "memory.available<1%" };
    });
    assert.equal(node.status?.allocatable?.pods, node.status?.capacity?.cpu);
    assert.ok(node.spec?.taints?.some(({ key }) => key === "node.cloudprovider.kubernetes.io/uninitialized"));
  });
});
