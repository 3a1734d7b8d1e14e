import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import type { InstanceProperties } from "../../sdk/clouds/gce/compute.js";
import { instanceOf } from "../../sdk/clouds/gce/instance.js";
import { joinSettings, KUBEADM_CONFIG, STARTUP_SCRIPT } from "../../sdk/clouds/gce/startup.js";
import { SYSCTLS } from "../../sdk/spec/features.js";
import { JOIN_KEY } from "../../sdk/spec/names.js";
import type { MachineConfig } from "../../sdk/spec/node-config.js";
import { OWNER, requestFor, ZONE } from "../support/machines.js";

const instance = (config: Partial<MachineConfig>, base: InstanceProperties = {}) =>
  instanceOf("p", OWNER, requestFor("a", config), base);

describe("the instance that the Compute Engine driver asks for", () => {
  it("has an image and a disk that its family can use, and no external address or service account", () => {
    const { disks, networkInterfaces, serviceAccounts } = instance({ machineType: "c4a-standard-4" });
    assert.match(disks?.[0]?.initializeParams?.sourceImage ?? "", /ubuntu-2404-lts-arm64$/);
    assert.equal(disks?.[0]?.initializeParams?.diskType, `zones/${ZONE}/diskTypes/hyperdisk-balanced`);
    assert.deepEqual([networkInterfaces?.[0]?.accessConfigs, serviceAccounts], [[], undefined]);
  });

  it("is deleted on preemption, and stopped for maintenance where it has GPUs", () => {
    assert.equal(instance({ spot: true }).scheduling?.instanceTerminationAction, "DELETE");
    assert.equal(instance({ machineType: "g2-standard-4" }).scheduling?.onHostMaintenance, "TERMINATE");
    assert.deepEqual(instance({}).scheduling, { provisioningModel: "STANDARD", preemptible: false });
  });

  it("has the fields of a compute class that the driver honours, with each sysctl on one line", () => {
    const request = requestFor("a");
    const sysctls = { "net.ipv4.tcp_rmem": "1 2\nkernel.panic = 1", "kernel.dmesg_restrict": true };
    const features = { [SYSCTLS]: sysctls, gvnic: true, minCpuPlatform: "AMD Milan", enableNestedVirtualization: true };
    const asked = { ...request, template: { ...request.template, features } };
    const { networkInterfaces, minCpuPlatform, advancedMachineFeatures } = instanceOf("p", OWNER, asked, {});
    assert.deepEqual(
      [
        networkInterfaces?.[0]?.nicType,
        minCpuPlatform,
        advancedMachineFeatures,
        JSON.parse(joinSettings(asked, "")).sysctls,
      ],
      [
        "GVNIC",
        "AMD Milan",
        { enableNestedVirtualization: true },
        "net.ipv4.tcp_rmem = 1 2 kernel.panic = 1\nkernel.dmesg_restrict = 1",
      ],
    );
  });

  it("takes twice as many addresses from `podRange` as it has pods", () => {
    const rangesOf = (maxPodsPerNode?: number) => {
      const request = requestFor("a");
      const template = { ...request.template, networkConfig: { podRange: "pods" }, maxPodsPerNode };
      return instanceOf("p", OWNER, { ...request, template }, {}).networkInterfaces?.[0]?.aliasIpRanges;
    };
    assert.deepEqual(rangesOf(), [{ subnetworkRangeName: "pods", ipCidrRange: "/24" }]);
    assert.deepEqual(
      [8, 32, 33, 256].map((pods) => rangesOf(pods)?.[0]?.ipCidrRange),
      ["/28", "/26", "/25", "/23"],
    );
  });

  it("keeps what its instance template sets, unless the pool sets it too", () => {
    const { disks, labels, metadata } = instance(
      { diskSizeGb: 50, localSsdCount: 1 },
      {
        labels: { team: "a" },
        metadata: { items: [{ key: "theirs", value: "1" }] },
        disks: [{ boot: true, initializeParams: { sourceImage: "golden", diskType: "pd-ssd", diskSizeGb: "20" } }],
      },
    );
    assert.deepEqual(JSON.parse(JSON.stringify(disks?.map((disk) => disk.initializeParams))), [
      { sourceImage: "golden", diskType: `zones/${ZONE}/diskTypes/pd-ssd`, diskSizeGb: "50" },
      { diskType: `zones/${ZONE}/diskTypes/local-ssd` },
    ]);
    assert.equal(labels?.team, "a");
    assert.deepEqual(
      metadata?.items?.map(({ key }) => key),
      ["theirs", "startup-script", JOIN_KEY],
    );
  });
});

describe("the default startup script", () => {
  const labels = { text: "$(x)'\"", "node-role.kubernetes.io/worker": "" };
  const settings = joinSettings({ ...requestFor("a"), labels }, `gce://p/${ZONE}/a`);

  it("is valid shell", () => void execFileSync("bash", ["-n"], { input: STARTUP_SCRIPT }));

  it("is not handed a label that would stop the kubelet", () => assert.doesNotMatch(settings, /node-role/));

  it("passes labels to kubeadm as text", function () {
    const { error, stdout } = spawnSync("python3", ["-c", KUBEADM_CONFIG, "v1.34.3"], {
      input: settings,
      encoding: "utf8",
    });
    if (error) this.skip();
    const { name, kubeletExtraArgs } = JSON.parse(stdout).nodeRegistration;
    assert.equal(name, "a");
    assert.ok(kubeletExtraArgs[1].value.endsWith(`,text=${labels.text}`));
  });
});
