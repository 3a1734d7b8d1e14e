/** The command line of each control plane program. Every one names the sandbox's folder, which marks it as ours. */
import type { Layout } from "../directory.js";
import type { Programs } from "./programs.js";

export interface Ports {
  etcd: number;
  etcdPeer: number;
  apiServer: number;
}

/** Those that act on workloads, nodes and local volumes. The rest need a network or a cloud. */
const CONTROLLERS = [
  ["deployment", "replicaset", "replicationcontroller", "daemonset", "statefulset", "job", "cronjob"],
  ["disruption", "nodelifecycle", "taint-eviction-controller", "podgc", "garbagecollector", "ttl-after-finished"],
  ["namespace", "serviceaccount", "serviceaccount-token", "clusterrole-aggregation", "resourcequota"],
  ["persistentvolume-binder", "pvc-protection", "pv-protection", "bootstrapsigner", "tokencleaner"],
].flat();

const flags = (values: Record<string, string | number | boolean>) =>
  Object.entries(values).map(([name, value]) => `--${name}=${value}`);

export function argumentsFor(paths: Layout, ports: Ports): Record<keyof Programs, string[]> {
  const etcd = `http://127.0.0.1:${ports.etcd}`;
  const peer = `http://127.0.0.1:${ports.etcdPeer}`;
  const signingKey = paths.file("service-accounts.key");
  const client = {
    kubeconfig: paths.kubeconfig("system:control-plane"),
    "secure-port": 0,
    "leader-elect": false,
    // At the default rate these clients, and not the rollout, would set the pace.
    "kube-api-qps": 500,
    "kube-api-burst": 1000,
  };
  return {
    etcd: flags({
      "data-dir": paths.file("etcd"),
      "listen-client-urls": etcd,
      "advertise-client-urls": etcd,
      "listen-peer-urls": peer,
      "initial-advertise-peer-urls": peer,
      "initial-cluster": `default=${peer}`,
      "unsafe-no-fsync": true,
    }),
    "kube-apiserver": flags({
      "etcd-servers": etcd,
      "bind-address": "127.0.0.1",
      "advertise-address": "127.0.0.1",
      "secure-port": ports.apiServer,
      "endpoint-reconciler-type": "none",
      "service-cluster-ip-range": "10.96.0.0/16",
      "tls-cert-file": paths.file("serving.crt"),
      "tls-private-key-file": paths.file("serving.key"),
      "token-auth-file": paths.file("tokens.csv"),
      "enable-bootstrap-token-auth": true,
      "authorization-mode": "RBAC",
      "allow-privileged": true,
      "service-account-issuer": "https://kubernetes.default.svc",
      "service-account-key-file": signingKey,
      "service-account-signing-key-file": signingKey,
      "feature-gates": "MutatingAdmissionPolicy=true",
      "runtime-config": "admissionregistration.k8s.io/v1beta1=true",
      "audit-policy-file": paths.file("audit-policy.json"),
      "audit-log-path": paths.audit,
      "audit-log-maxsize": 500,
      "audit-log-maxbackup": 1,
    }),
    "kube-scheduler": flags(client),
    "kube-controller-manager": flags({
      ...client,
      controllers: CONTROLLERS.join(","),
      "service-account-private-key-file": signingKey,
      "root-ca-file": paths.file("ca.crt"),
      "flex-volume-plugin-dir": paths.file("volume-plugins"),
    }),
  };
}
