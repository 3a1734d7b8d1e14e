import { GoogleAuth, OAuth2Client } from "googleapis-common";
import type { GoogleCloud } from "../../spec/cloud.js";
import { MINUTE } from "../../spec/duration.js";
import { refusal } from "./errors.js";

export const CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform";

/** Google holds a wait for an operation open for about two minutes. */
const TIMEOUT = 3 * MINUTE;

/** Options for any of Google's generated clients. Default credentials are looked for only at the first call. */
export function clientOptions({ endpoint, accessToken }: Pick<GoogleCloud, "endpoint" | "accessToken">) {
  // The library never retries a POST or a 403, which is how Compute Engine reports its rate limit.
  const common = { retry: false, timeout: TIMEOUT };
  if (!accessToken) {
    if (endpoint)
      throw refusal("denied", "cloud.endpoint needs cloud.accessToken: default credentials go only to Google");
    return { ...common, auth: new GoogleAuth({ scopes: [CLOUD_PLATFORM] }) };
  }
  const auth = new OAuth2Client();
  auth.setCredentials({ access_token: accessToken });
  // The library would send even loopback traffic through HTTP_PROXY.
  return { ...common, auth, ...(endpoint && { rootUrl: endpoint, noProxy: ["127.0.0.1", "localhost"] }) };
}
