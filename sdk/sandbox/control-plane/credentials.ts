/** A new certificate authority, serving certificate, signing key and set of tokens for each sandbox. */
import { createHash, generateKeyPairSync, randomBytes, X509Certificate } from "node:crypto";
import { generate } from "selfsigned";
import { stringify } from "yaml";
import { HOUR } from "../../spec/duration.js";
import { type Layout, writeWhole } from "../directory.js";
import { UNAUDITED_GROUP } from "./audit.js";

const USERS = ["admin", "runner", "observer", "system:control-plane", "system:kubelets"] as const;

/** What identifies the cluster to a machine that joins it. None of it is secret. */
export interface ClusterIdentity {
  /** As `host:port`. */
  apiServer: string;
  caCert: string;
  /** As kubeadm writes it. */
  caCertHash: string;
}

export const newToken = () => randomBytes(24).toString("hex");

/** Without a token, this is the form that `kube-public/cluster-info` holds. */
export function renderKubeconfig({ apiServer, caCert }: ClusterIdentity, token?: string): string {
  const name = token ? "nodepools-sandbox" : "";
  const cluster = {
    server: `https://${apiServer}`,
    "certificate-authority-data": Buffer.from(caCert).toString("base64"),
  };
  return stringify({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster }],
    ...(token && {
      users: [{ name, user: { token } }],
      contexts: [{ name, context: { cluster: name, user: name } }],
      "current-context": name,
    }),
  });
}

async function certificates() {
  const common = { keyType: "ec", algorithm: "sha256", notBeforeDate: new Date(Date.now() - HOUR) } as const;
  const ca = await generate([{ name: "commonName", value: "nodepools-sandbox" }], {
    ...common,
    extensions: [
      { name: "basicConstraints", cA: true, critical: true },
      { name: "keyUsage", keyCertSign: true, digitalSignature: true, critical: true },
    ],
  });
  const serving = await generate([{ name: "commonName", value: "kube-apiserver" }], {
    ...common,
    ca: { key: ca.private, cert: ca.cert },
    extensions: [
      { name: "extKeyUsage", serverAuth: true },
      { name: "subjectAltName", altNames: [{ type: 7, ip: "127.0.0.1" }] },
    ],
  });
  return { ca, serving };
}

export async function writeCredentials(paths: Layout, apiServer: string): Promise<ClusterIdentity> {
  const { ca, serving } = await certificates();
  const publicKey = new X509Certificate(ca.cert).publicKey.export({ type: "spki", format: "der" });
  const caCertHash = `sha256:${createHash("sha256").update(publicKey).digest("hex")}`;
  const identity = { apiServer, caCert: ca.cert, caCertHash };

  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  writeWhole(paths.file("service-accounts.key"), privateKey.export({ type: "sec1", format: "pem" }).toString());
  writeWhole(paths.file("ca.crt"), ca.cert);
  writeWhole(paths.file("serving.crt"), serving.cert);
  writeWhole(paths.file("serving.key"), serving.private);

  const rows = USERS.map((user) => {
    const token = newToken();
    writeWhole(paths.kubeconfig(user), renderKubeconfig(identity, token));
    const groups = ["system:masters", ...(user.startsWith("system:") ? [UNAUDITED_GROUP] : [])];
    return `${token},${user},${user},"${groups.join(",")}"\n`;
  });
  writeWhole(paths.file("tokens.csv"), rows.join(""));
  return identity;
}
