/** The `Docs` port over a custom resource, a Lease or a Secret. */
import { Conflict, type Doc, type Docs, type Lease } from "../runtime/ports.js";
import { SECOND } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import { GROUP, NAMESPACE } from "../spec/names.js";
import { ignoring, type KubeClient, type KubeObject, refusedWith } from "./client.js";
import { identityOf, timeOf } from "./convert/values.js";
import { type CustomKind, MANAGED, OWN_VERSION, pathOf, type Resource } from "./kinds.js";
import type { Watches } from "./watch.js";

export interface RawDoc<Stored = unknown> extends KubeObject {
  metadata: KubeObject["metadata"] & { generation?: number };
  spec?: Stored;
  data?: Stored;
  status?: unknown;
}

/** How a document's spec is kept in one kind of object. */
export interface Storage<Spec, Stored> {
  resource: Resource;
  type: { apiVersion: string; kind: string };
  namespace?: string;
  field: "spec" | "data";
  encode(spec: Spec): Stored;
  decode(stored: Stored | undefined, name: string): Spec;
}

export const customStorage = ({ kind, plural }: CustomKind & { plural: Resource }): Storage<unknown, unknown> => ({
  resource: plural,
  type: { apiVersion: `${GROUP}/${OWN_VERSION}`, kind },
  field: "spec",
  encode: (spec) => spec,
  decode: (spec) => spec,
});

export const LEASES: Storage<Lease, { holderIdentity?: string; renewTime?: string; leaseDurationSeconds?: number }> = {
  resource: "leases",
  type: { apiVersion: "coordination.k8s.io/v1", kind: "Lease" },
  namespace: NAMESPACE,
  field: "spec",
  encode: ({ holder, renewedAt, duration }) => ({
    holderIdentity: holder,
    // A MicroTime must have all six digits.
    renewTime: new Date(renewedAt).toISOString().replace("Z", "000Z"),
    leaseDurationSeconds: Math.ceil(duration / SECOND) || undefined,
  }),
  decode: ({ holderIdentity = "", renewTime, leaseDurationSeconds = 0 } = {}) => ({
    holder: holderIdentity,
    renewedAt: timeOf(renewTime),
    duration: leaseDurationSeconds * SECOND,
  }),
};

export const SECRETS: Storage<unknown, { json?: string }> = {
  resource: "secrets",
  type: { apiVersion: "v1", kind: "Secret" },
  namespace: NAMESPACE,
  field: "data",
  encode: (value) => ({ json: Buffer.from(JSON.stringify(value)).toString("base64") }),
  decode(data, name) {
    try {
      return JSON.parse(Buffer.from(data?.json ?? "", "base64").toString()) as unknown;
    } catch {
      // The parser's message would quote the secret.
      throw new UserError(`The Secret ${NAMESPACE}/${name} does not hold JSON under the key "json".`);
    }
  },
};

export function toDoc<Spec, Stored>(storage: Storage<Spec, Stored>, raw: RawDoc<Stored>): Doc<Spec> {
  const { name, uid, resourceVersion } = identityOf(raw);
  const generation = raw.metadata.generation ?? 0;
  const doc = { name, uid, resourceVersion, generation, spec: storage.decode(raw[storage.field], name) };
  return raw.status === undefined ? doc : { ...doc, status: raw.status };
}

/** For `catch`: turns these refusals into the port's error. */
export const conflictOn =
  (...codes: number[]) =>
  (error: unknown): never => {
    throw refusedWith(error, ...codes) ? new Conflict(error.message) : error;
  };

/** Deletes the object with this UID, if there is one, and shows the outcome in the open watches. */
export async function removeObject(
  client: KubeClient,
  watches: Watches,
  resource: Resource,
  target: { name: string; namespace?: string; uid: string },
) {
  const reply = await client
    .delete<{ metadata?: KubeObject["metadata"] & { finalizers?: string[] } }>(pathOf(resource, target), {
      preconditions: { uid: target.uid },
    })
    .catch(ignoring(404, 409));
  if (reply?.metadata?.finalizers?.length) watches.absorb(resource, reply);
  else watches.forget(resource, target);
}

export function docs<Spec, Stored>(client: KubeClient, watches: Watches, storage: Storage<Spec, Stored>): Docs<Spec> {
  const { resource, namespace, type, field } = storage;
  const collection = pathOf(resource, { namespace });

  function seen(raw: RawDoc<Stored>) {
    watches.absorb(resource, raw);
    return toDoc(storage, raw);
  }

  /** A JSON patch replaces one field whole, and unlike a PUT keeps the labels and finalizers that others have set. */
  const replace = ({ name, resourceVersion }: Doc<Spec>, key: string, value: unknown) =>
    client
      .request<RawDoc<Stored>>("PATCH", pathOf(resource, { namespace, name }) + (key === "status" ? "/status" : ""), {
        contentType: "application/json-patch+json",
        body: [
          { op: "replace", path: "/metadata/resourceVersion", value: resourceVersion },
          { op: "add", path: `/${key}`, value },
        ],
      })
      .then(seen, conflictOn(404, 409));

  return {
    async get(name) {
      const raw = await client.find<RawDoc<Stored>>(pathOf(resource, { namespace, name }));
      return raw && seen(raw);
    },
    async list() {
      // A namespace can also hold the leases and Secrets of others.
      const labelSelector = namespace && String(Object.entries(MANAGED).map((label) => label.join("=")));
      return (await client.list<RawDoc<Stored>>(collection, { labelSelector }).catch(ignoring(404)))?.map(seen) ?? [];
    },
    create: (name, spec) =>
      client
        .post<RawDoc<Stored>>(collection, {
          ...type,
          metadata: { name, labels: MANAGED },
          [field]: storage.encode(spec),
        })
        .then(seen, conflictOn(409)),
    replaceSpec: (doc, spec) => replace(doc, field, storage.encode(spec)),
    replaceStatus: (doc, status) => replace(doc, "status", status),
    remove: ({ name, uid }) => removeObject(client, watches, resource, { name, namespace, uid }),
  };
}
