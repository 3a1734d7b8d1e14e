/** How a machine joins. The script is constant and reads its settings as data, so no user text ever runs. */
import type { MachineRequest } from "../../runtime/ports.js";
import { SYSCTLS } from "../../spec/features.js";
import { JOIN_KEY, kubeletMaySet, Label } from "../../spec/names.js";
import { regionOf } from "../../spec/google-names.js";

/** As lines of a file in `/etc/sysctl.d`. A value cannot start another line. */
const sysctlsOf = ({ features }: MachineRequest["template"]) =>
  Object.entries((features?.[SYSCTLS] ?? {}) as Record<string, string | number | boolean>)
    .map(
      ([name, value]) => `${name} = ${String(typeof value === "boolean" ? Number(value) : value).replace(/\s+/g, " ")}`,
    )
    .join("\n");

/** The value of the metadata key. It carries the labels that a cloud controller would add, as there may be none. */
export function joinSettings({ join, zone, template, labels, taints }: MachineRequest, providerId: string): string {
  const all = {
    [Label.zone]: zone,
    [Label.region]: regionOf(zone),
    [Label.machineType]: template.nodeConfig.machineType,
    ...labels,
  };
  return JSON.stringify({
    ...join,
    version: template.version,
    labels: Object.fromEntries(Object.entries(all).filter(([key]) => kubeletMaySet(key))),
    taints,
    maxPods: template.maxPodsPerNode,
    kubeletExtraArgs: {
      ...template.nodeConfig.kubeletExtraArgs,
      ...(template.nodeConfig.externalCloudProvider && { "cloud-provider": "external" }),
    },
    sysctls: sysctlsOf(template),
    providerId,
  });
}

/** Python, which turns the settings on its input into kubeadm's configuration. Its argument is kubeadm's version, as kubeadm reads v1beta4 only from 1.31. */
export const KUBEADM_CONFIG = `
import json, sys
join = json.load(sys.stdin)
flags = {
    **join["kubeletExtraArgs"],
    "provider-id": join["providerId"],
    "node-labels": ",".join(key + "=" + value for key, value in join["labels"].items()),
}
if "maxPods" in join:
    flags["max-pods"] = str(join["maxPods"])
recent = int(sys.argv[1].split(".")[1]) >= 31
json.dump({
    "apiVersion": "kubeadm.k8s.io/" + ("v1beta4" if recent else "v1beta3"),
    "kind": "JoinConfiguration",
    "discovery": {"bootstrapToken": {
        "token": join["token"],
        "apiServerEndpoint": join["apiServer"],
        "caCertHashes": [join["caCertHash"]],
    }},
    "nodeRegistration": {
        "name": join["providerId"].split("/")[-1],
        "taints": join["taints"],
        "kubeletExtraArgs": [{"name": name, "value": value} for name, value in flags.items()] if recent else flags,
    },
}, sys.stdout)
`;

export const STARTUP_SCRIPT = `#!/bin/bash
set -euo pipefail

# Compute Engine runs this at every boot.
if [ -f /etc/kubernetes/kubelet.conf ]; then exit 0; fi

retry() {
  for _ in 1 2 3 4 5; do "$@" && return; sleep 10; done
  "$@"
}

# Only root can enter this folder, which holds the join token.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
retry curl -fsS -H 'Metadata-Flavor: Google' -o "$work/join.json" \\
  http://metadata.google.internal/computeMetadata/v1/instance/attributes/${JOIN_KEY}
setting() { python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1" < "$work/join.json"; }
version=$(setting version)
cluster_minor=$(setting clusterVersion | cut -d. -f1,2)

swapoff -a
printf '%s\\n' overlay br_netfilter > /etc/modules-load.d/kubernetes.conf
modprobe -a overlay br_netfilter
printf '%s = 1\\n' net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables net.bridge.bridge-nf-call-ip6tables \\
  > /etc/sysctl.d/99-kubernetes.conf
setting sysctls >> /etc/sysctl.d/99-kubernetes.conf
sysctl -p /etc/sysctl.d/99-kubernetes.conf

export DEBIAN_FRONTEND=noninteractive
if ! command -v containerd > /dev/null && ! command -v crio > /dev/null; then
  retry apt-get update
  retry apt-get install -y containerd
  mkdir -p /etc/containerd
  containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' > /etc/containerd/config.toml
  systemctl restart containerd
fi

# Each minor version of Kubernetes has a repository of its own.
install_package() {
  local minor repository
  minor=$(cut -d. -f1,2 <<< "$2")
  repository="https://pkgs.k8s.io/core:/stable:/v$minor/deb/"
  mkdir -p /etc/apt/keyrings &&
    retry curl -fsSL -o "/etc/apt/keyrings/kubernetes-$minor.asc" "$repository"Release.key &&
    echo "deb [signed-by=/etc/apt/keyrings/kubernetes-$minor.asc] $repository /" \\
      > "/etc/apt/sources.list.d/kubernetes-$minor.list" &&
    retry apt-get update &&
    retry apt-get install -y --allow-downgrades --allow-change-held-packages "$1=$2" conntrack &&
    apt-mark hold "$1"
}

if [ "$(kubelet --version 2> /dev/null)" != "Kubernetes v$version" ]; then install_package kubelet "$version-*"; fi
# kubeadm must match the control plane, and only the kubelet may be older. With no way to the repository, the image's is tried.
if [ "$(kubeadm version -o short 2> /dev/null | cut -d. -f1,2)" != "v$cluster_minor" ]; then
  install_package kubeadm "$cluster_minor.*" || command -v kubeadm
fi
systemctl enable kubelet

python3 -c '${KUBEADM_CONFIG}' "$(kubeadm version -o short)" < "$work/join.json" > "$work/kubeadm.json"
kubeadm join --config "$work/kubeadm.json"
`;
