/** kubeadm bootstrap tokens: https://kubernetes.io/docs/reference/access-authn-authz/bootstrap-tokens/ */
import { createHash, randomBytes, X509Certificate } from "node:crypto";
import type { V1ConfigMap, V1Secret } from "@kubernetes/client-node";
import { parse } from "yaml";
import { memoized } from "../engine/model/memo.js";
import type { Join } from "../runtime/ports.js";
import { SECOND } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import { ignoring, type KubeClient } from "./client.js";
import { MANAGED, pathOf } from "./kinds.js";
import { effectiveVersion, type VersionInfo } from "./version.js";

const namespace = "kube-system";

/** kubeadm lets this group ask for a kubelet's certificate, and approves the request. */
const NODE_GROUP = "system:bootstrappers:kubeadm:default-node-token";

const base36 = (bytes: Buffer, length: number) =>
  BigInt(`0x${bytes.toString("hex")}`)
    .toString(36)
    .slice(-length);

/** The id is public. Deriving it from the name lets any runner find the token with no record of it. */
function tokenOf(machine: string) {
  const id = base36(createHash("sha256").update(machine).digest(), 6);
  const name = `bootstrap-token-${id}`;
  return { id, name, path: pathOf("secrets", { namespace, name }), description: `Lets machine ${machine} join` };
}

const fieldOf = ({ data }: V1Secret, key: string) => Buffer.from(data?.[key] ?? "", "base64").toString();

async function discover(client: KubeClient): Promise<Omit<Join, "token">> {
  const [info, version] = await Promise.all([
    client.find<V1ConfigMap>(pathOf("configmaps", { namespace: "kube-public", name: "cluster-info" })),
    client.get<VersionInfo>("/version"),
  ]);
  const kubeconfig = parse(info?.data?.kubeconfig ?? "") as {
    clusters?: { cluster?: Record<string, string> }[];
  } | null;
  const cluster = kubeconfig?.clusters?.[0]?.cluster;
  const authority = cluster?.["certificate-authority-data"];
  if (!cluster?.server || !authority) {
    throw new UserError(
      "Machines cannot join: the ConfigMap kube-public/cluster-info does not give the API server and its certificate " +
        "authority. `kubeadm init phase bootstrap-token` writes it.",
    );
  }
  const { hostname, port } = new URL(cluster.server);
  const key = new X509Certificate(Buffer.from(authority, "base64")).publicKey.export({ type: "spki", format: "der" });
  return {
    apiServer: `${hostname}:${port || 443}`,
    caCertHash: `sha256:${createHash("sha256").update(key).digest("hex")}`,
    clusterVersion: effectiveVersion(version),
  };
}

/** A burst of creates reads the ConfigMap once. It is short, so that a new authority is soon noticed. */
const DISCOVERY_LIFE = 5 * SECOND;
const discovered = new WeakMap<KubeClient, { target: Omit<Join, "token">; at: number }>();

async function targetOf(client: KubeClient) {
  const known = discovered.get(client);
  if (known && Date.now() < known.at + DISCOVERY_LIFE) return known.target;
  const target = await discover(client);
  discovered.set(client, { target, at: Date.now() });
  return target;
}

/** The UIDs of the tokens that this process has issued, by machine, which it can revoke without reading them first. */
const issuedBy = memoized((_: KubeClient) => new Map<string, string | undefined>());

export async function issueJoinToken(client: KubeClient, machine: string, ttl: number): Promise<Join> {
  const target = await targetOf(client);
  const { id, name, path, description } = tokenOf(machine);
  const expiration = new Date(client.now() + ttl).toISOString();
  let secret = await client
    .post<V1Secret>(pathOf("secrets", { namespace }), {
      metadata: { name, labels: MANAGED },
      type: "bootstrap.kubernetes.io/token",
      stringData: {
        description,
        expiration,
        "token-id": id,
        "token-secret": base36(randomBytes(32), 16),
        "usage-bootstrap-authentication": "true",
        "usage-bootstrap-signing": "true",
        "auth-extra-groups": NODE_GROUP,
      },
    })
    .catch(ignoring(409));
  if (!secret) {
    const existing = await client.get<V1Secret>(path);
    if (fieldOf(existing, "description") !== description) {
      throw new Error(`The join token ${id}, which machine ${machine} needs, is in use for something else.`);
    }
    secret = await client.patch<V1Secret>(path, {
      metadata: { uid: existing.metadata?.uid },
      stringData: { expiration },
    });
  }
  issuedBy(client).set(machine, secret.metadata?.uid);
  return { ...target, token: `${id}.${fieldOf(secret, "token-secret")}` };
}

export async function revokeJoinToken(client: KubeClient, machine: string) {
  const { path, description } = tokenOf(machine);
  const remove = (uid?: string) => client.delete(path, { preconditions: { uid } }).then(() => true, ignoring(404, 409));
  const uid = issuedBy(client).get(machine);
  issuedBy(client).delete(machine);
  if (uid && (await remove(uid))) return;
  const secret = await client.find<V1Secret>(path);
  if (secret && fieldOf(secret, "description") === description) await remove(secret.metadata?.uid);
}
