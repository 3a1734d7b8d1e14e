import { readFile } from "node:fs/promises";
import type { Authenticator } from "@kubernetes/client-node/dist/auth.js";
import { MINUTE } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import type { Access } from "./kubeconfig.js";

export interface Credential {
  headers: Record<string, string>;
  tls: { ca?: string; cert?: string; key?: string };
}

/** How often files are read again, as in client-go. */
const REREAD_AFTER = MINUTE;

const pem = async (file?: string, data?: string) =>
  file ? readFile(file, "utf8") : data ? Buffer.from(data, "base64").toString() : undefined;

async function loadPlugin({ exec, authProvider }: Access["user"]): Promise<Authenticator> {
  if (exec) return new (await import("@kubernetes/client-node/dist/exec_auth.js")).ExecAuth();
  if (authProvider.name === "oidc") {
    return new (await import("@kubernetes/client-node/dist/oidc_auth.js")).OpenIDConnectAuth();
  }
  throw new UserError(`Kubernetes has removed the "${authProvider.name}" auth provider. Use its exec plugin instead.`);
}

/** Plugins expect kubectl to describe the call in this variable, and the library leaves it out. */
function withExecInfo({ user, cluster }: Access, ca: string | undefined): Access["user"] {
  if (!user.exec) return user;
  const { apiVersion, provideClusterInfo, env } = user.exec;
  const about = { server: cluster.server, "certificate-authority-data": ca && Buffer.from(ca).toString("base64") };
  const spec = { interactive: false, cluster: provideClusterInfo ? about : undefined };
  const info = { name: "KUBERNETES_EXEC_INFO", value: JSON.stringify({ apiVersion, kind: "ExecCredential", spec }) };
  return { ...user, exec: { ...user.exec, env: [...(env ?? []), info] } };
}

/** The current credential of a kubeconfig's user. Concurrent requests share one read, and one run of a plugin. */
export class Credentials {
  private plugin?: Authenticator;
  private latest?: { credential: Promise<Credential>; readAt: number };

  constructor(private readonly access: Access) {}

  current(): Promise<Credential> {
    if (!this.latest || Date.now() - this.latest.readAt > REREAD_AFTER) {
      this.latest = { credential: this.read(), readAt: Date.now() };
      this.latest.credential.catch(() => (this.latest = undefined));
    }
    return this.latest.credential;
  }

  /** Forgets what `current` gave, as the server has refused it. */
  discard(refused: Promise<Credential>) {
    if (this.latest?.credential === refused) this.latest = this.plugin = undefined;
  }

  private async read(): Promise<Credential> {
    const { cluster, user } = this.access;
    const ca = await pem(cluster.caFile, cluster.caData);
    const token = user.tokenFile ? (await readFile(user.tokenFile, "utf8")).trim() : user.token?.trim();
    const found = {
      headers: {} as Credential["headers"],
      cert: await pem(user.certFile, user.certData),
      key: await pem(user.keyFile, user.keyData),
    };
    if (user.impersonateUser) found.headers["Impersonate-User"] = user.impersonateUser;
    if (token) found.headers.Authorization = `Bearer ${token}`;
    else if (user.username) {
      found.headers.Authorization = `Basic ${Buffer.from(`${user.username}:${user.password}`).toString("base64")}`;
    } else if (user.exec || user.authProvider) {
      const plugin = (this.plugin ??= await loadPlugin(user));
      await plugin.applyAuthentication(withExecInfo(this.access, ca), found).catch((error) => {
        // The plugin's own output is left out, because it may hold the credential.
        const name = user.exec?.command ?? user.authProvider.name;
        const fault = error?.code === "ENOENT" ? "is not installed" : "failed. `kubectl version` shows its message";
        throw new UserError(`The kubeconfig's credential plugin, ${name}, ${fault}.`);
      });
    }
    return { headers: found.headers, tls: { ca, cert: found.cert, key: found.key } };
  }
}
