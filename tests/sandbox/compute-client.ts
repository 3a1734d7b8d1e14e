/** Google's own client, pointed at an emulation. */
import { auth, compute, type compute_v1 } from "@googleapis/compute";
import type { SandboxInputs } from "../../sdk/sandbox/index.js";

export const ZONE = "us-central1-a";
export type InstanceBody = compute_v1.Schema$Instance;

export const bootDisk = (sourceImage = "global/images/node") => [{ boot: true, initializeParams: { sourceImage } }];

export function computeClient({ project, endpoint, accessToken }: Omit<SandboxInputs["cloud"], "kind">) {
  const credentials = new auth.OAuth2();
  credentials.setCredentials({ access_token: accessToken });
  const api = compute({ version: "v1", auth: credentials, rootUrl: endpoint, noProxy: ["127.0.0.1"], retry: false });

  async function insert(name: string, body: InstanceBody = {}, params: { zone?: string; requestId?: string } = {}) {
    const requestBody = { name, machineType: "n2-standard-4", disks: bootDisk(), ...body };
    return (await api.instances.insert({ project, zone: ZONE, requestBody, ...params })).data;
  }

  async function finish({ name, zone }: compute_v1.Schema$Operation) {
    const params = { project, zone: zone?.split("/").at(-1), operation: name ?? "" };
    return (await api.zoneOperations.wait(params)).data;
  }

  const named = (instance: string) => ({ project, zone: ZONE, instance });
  return {
    api,
    insert,
    finish,
    /** Resolves with the operation's error, if it has one. */
    create: async (...args: Parameters<typeof insert>) => (await finish(await insert(...args))).error?.errors?.[0],
    get: async (name: string) => (await api.instances.get(named(name))).data,
    remove: async (name: string) => finish((await api.instances.delete(named(name))).data),
  };
}
