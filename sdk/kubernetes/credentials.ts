import { existsSync } from "node:fs";
import { Unreachable } from "../runtime/ports.js";
import { MINUTE } from "../spec/duration.js";
import { messageOf, UserError } from "../spec/errors.js";
import { type Issued, pluginError, runPlugin, SEE_KUBECTL } from "./exec-plugin.js";
import type { UserEntry } from "./kubeconfig-entries.js";
import { type Access, readOrExplain } from "./kubeconfig.js";

export interface Credential {
  headers: Record<string, string | string[]>;
  tls: { ca?: string; cert?: string; key?: string };
}

/** How often files are read again, as in client-go. */
const REREAD_AFTER = MINUTE;

const pem = (data?: string, file?: string) =>
  data ? Buffer.from(data, "base64").toString() : file && readOrExplain(file).toString();

function authorizationOf({ token, tokenFile, username, password = "" }: UserEntry): string | undefined {
  // With both, the token stands in while the file is missing.
  const bearer = tokenFile && (!token || existsSync(tokenFile)) ? readOrExplain(tokenFile).toString() : token;
  if (bearer) return `Bearer ${bearer.trim()}`;
  return username && `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}

function impersonationOf(user: UserEntry): Credential["headers"] {
  // The server decodes these names, and of what a URL may hold only parentheses are not allowed in a header's name.
  const escaped = (key: string) => encodeURIComponent(key).replaceAll("(", "%28").replaceAll(")", "%29");
  const fields: [string, string[]][] = [
    ["User", user.as ? [user.as] : []],
    ["Uid", user["as-uid"] ? [user["as-uid"]] : []],
    ["Group", user["as-groups"]],
    ...Object.entries(user["as-user-extra"]).map(([key, values]): [string, string[]] => [
      `Extra-${escaped(key)}`,
      values,
    ]),
  ];
  // Node writes one byte for each character of a header, and the server reads UTF-8.
  const asBytes = (value: string) => Buffer.from(value).toString("latin1");
  return Object.fromEntries(
    fields.filter(([, values]) => values.length).map(([name, values]) => [`Impersonate-${name}`, values.map(asBytes)]),
  );
}

/** The library keeps a refreshed token in `authProvider.config`. */
async function fromAuthProvider(authProvider: NonNullable<UserEntry["auth-provider"]>): Promise<string | undefined> {
  const { name } = authProvider;
  if (name !== "oidc") {
    throw new UserError(`Kubernetes has removed the "${name}" auth provider. Use its exec plugin instead.`);
  }
  const { OpenIDConnectAuth } = await import("@kubernetes/client-node/dist/oidc_auth.js");
  const headers: Record<string, string> = {};
  await new OpenIDConnectAuth().applyAuthentication({ name, authProvider }, { headers }).catch(() => {
    throw pluginError(name, `failed. ${SEE_KUBECTL}`);
  });
  return headers.Authorization;
}

/** The current credential of a kubeconfig's user. Concurrent requests share one read, and one run of a plugin. */
export class Credentials {
  private issued?: Issued;
  private latest?: Promise<Credential>;
  private staleAt = 0;
  private hasWorked = false;

  /** `signal` ends a plugin that is running. */
  constructor(
    private readonly access: Access,
    private readonly signal: AbortSignal,
  ) {}

  current(): Promise<Credential> {
    if (!this.latest || Date.now() >= this.staleAt) this.latest = this.renew();
    return this.latest;
  }

  /** Forgets what `current` gave, as the server has refused it. */
  discard(refused: Promise<Credential>) {
    if (this.latest === refused) this.latest = this.issued = undefined;
  }

  private async renew(): Promise<Credential> {
    this.staleAt = Infinity;
    try {
      const credential = await this.read();
      this.staleAt = Math.min(Date.now() + REREAD_AFTER, this.issued?.expiresAt ?? Infinity);
      this.hasWorked = true;
      return credential;
    } catch (error) {
      this.staleAt = 0;
      // A `UserError` ends a rollout at once, and what has worked before probably fails only for a while.
      throw this.hasWorked ? new Unreachable(messageOf(error)) : error;
    }
  }

  private async read(): Promise<Credential> {
    const { cluster, user } = this.access;
    const headers = impersonationOf(user);
    // As with kubectl, no credential travels without TLS.
    if (new URL(cluster.server).protocol !== "https:") return { headers, tls: {} };

    const ca = pem(cluster["certificate-authority-data"], cluster["certificate-authority"]);
    let cert = pem(user["client-certificate-data"], user["client-certificate"]);
    let key = cert && pem(user["client-key-data"], user["client-key"]);
    let authorization = authorizationOf(user);
    if (!authorization && user["auth-provider"]) authorization = await fromAuthProvider(user["auth-provider"]);
    if (!authorization && !cert && user.exec) {
      if (!this.issued || Date.now() >= this.issued.expiresAt) {
        this.issued = await runPlugin(user.exec, { cluster, ca, signal: this.signal });
      }
      ({ cert, key } = this.issued);
      authorization = this.issued.token && `Bearer ${this.issued.token}`;
    }
    if (authorization) headers.Authorization = authorization;
    return { headers, tls: { ca, cert, key } };
  }
}
