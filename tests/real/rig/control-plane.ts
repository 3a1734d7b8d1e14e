/** A control plane that a real `kubeadm join` accepts: plain processes, on kubeadm's certificates and ConfigMaps. */
import { execFile, spawn } from "node:child_process";
import { chmodSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { KubeClient } from "../../../sdk/kubernetes/client.js";
import { eventually } from "../../support/waiting.js";
import { TOOLCHAIN } from "./install.js";
import { GATEWAY, SERVICES } from "./network.js";

const programOf = (name: string) => join(TOOLCHAIN, "bin", name);
const kubeadm = (...args: string[]) => promisify(execFile)(programOf("kubeadm"), args);

/** What each node offers to pods. */
export const CORES = 2;

/** An unprivileged namespace has no cgroups of its own, and shares the computer's disk and swap. */
const KUBELET = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  featureGates: { KubeletInUserNamespace: true },
  cgroupDriver: "cgroupfs",
  cgroupsPerQOS: false,
  enforceNodeAllocatable: ["none"],
  // A kubelet reports all of the computer's cores.
  systemReserved: { cpu: String(cpus().length - CORES) },
  failSwapOn: false,
  localStorageCapacityIsolation: false,
  evictionHard: { "memory.available": "0%", "nodefs.available": "0%", "imagefs.available": "0%" },
  imageGCHighThresholdPercent: 100,
  volumePluginDir: "/var/lib/volume-plugins",
};

export async function startControlPlane(dir: string) {
  const pki = join(dir, "pki");
  const [config, kubeconfig] = [join(dir, "kubeadm.yaml"), join(dir, "super-admin.conf")];
  const version = (await kubeadm("version", "-o", "short")).stdout.trim();
  const apiVersion = "kubeadm.k8s.io/v1beta4";
  const documents = [
    {
      apiVersion,
      kind: "InitConfiguration",
      localAPIEndpoint: { advertiseAddress: GATEWAY },
      nodeRegistration: { name: "control-plane", criSocket: "unix:///run/containerd/containerd.sock" },
    },
    {
      apiVersion,
      kind: "ClusterConfiguration",
      kubernetesVersion: version,
      certificatesDir: pki,
      networking: { serviceSubnet: SERVICES },
    },
    KUBELET,
  ];
  mkdirSync(dir);
  writeFileSync(config, documents.map((it) => JSON.stringify(it)).join("\n---\n"));
  const phase = (...args: string[]) => kubeadm("init", "phase", ...args, "--config", config);
  for (const certificate of ["ca", "apiserver", "apiserver-kubelet-client"]) await phase("certs", certificate);
  await kubeadm("init", "phase", "certs", "sa", "--cert-dir", pki);
  await phase("kubeconfig", "super-admin", "--kubeconfig-dir", dir);
  // The machines' kube-proxy reads it too.
  chmodSync(kubeconfig, 0o644);

  function start(name: string, flags: Record<string, string | number | boolean>) {
    const log = openSync(join(dir, `${name}.log`), "w");
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    spawn(programOf(name), args, { stdio: ["ignore", log, log] }).unref();
  }
  start("etcd", { "data-dir": join(dir, "etcd"), "unsafe-no-fsync": true });
  start("kube-apiserver", {
    "etcd-servers": "http://127.0.0.1:2379",
    "advertise-address": GATEWAY,
    "bind-address": GATEWAY,
    "service-cluster-ip-range": SERVICES,
    "client-ca-file": join(pki, "ca.crt"),
    "tls-cert-file": join(pki, "apiserver.crt"),
    "tls-private-key-file": join(pki, "apiserver.key"),
    "kubelet-client-certificate": join(pki, "apiserver-kubelet-client.crt"),
    "kubelet-client-key": join(pki, "apiserver-kubelet-client.key"),
    "kubelet-preferred-address-types": "InternalIP",
    "authorization-mode": "Node,RBAC",
    "enable-admission-plugins": "NodeRestriction",
    "enable-bootstrap-token-auth": true,
    "service-account-issuer": "https://kubernetes.default.svc",
    "service-account-key-file": join(pki, "sa.pub"),
    "service-account-signing-key-file": join(pki, "sa.key"),
  });
  const client = new KubeClient({ kubeconfig });
  await eventually(() => client.find("/api/v1/namespaces/default/services/kubernetes").catch(() => undefined));

  const common = { kubeconfig, "secure-port": 0, "leader-elect": false };
  start("kube-scheduler", common);
  start("kube-controller-manager", {
    ...common,
    controllers: "*,bootstrapsigner,tokencleaner",
    "cluster-signing-cert-file": join(pki, "ca.crt"),
    "cluster-signing-key-file": join(pki, "ca.key"),
    "root-ca-file": join(pki, "ca.crt"),
    "service-account-private-key-file": join(pki, "sa.key"),
    "flex-volume-plugin-dir": join(dir, "volume-plugins"),
  });
  await phase("upload-config", "all", "--kubeconfig", kubeconfig);
  await phase("bootstrap-token", "--skip-token-print", "--kubeconfig", kubeconfig);
  // For `kubectl logs`.
  const rbac = "rbac.authorization.k8s.io";
  await client.post(`/apis/${rbac}/v1/clusterrolebindings`, {
    metadata: { name: "kubelet-client" },
    roleRef: { apiGroup: rbac, kind: "ClusterRole", name: "system:kubelet-api-admin" },
    subjects: [{ apiGroup: rbac, kind: "User", name: "kube-apiserver-kubelet-client" }],
  });
  await eventually(() => client.find("/api/v1/namespaces/default/serviceaccounts/default"));
  return { client, kubeconfig, version: version.slice(1) };
}
