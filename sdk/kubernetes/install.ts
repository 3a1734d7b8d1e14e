import { setTimeout as sleep } from "node:timers/promises";
import type { V1CustomResourceDefinition } from "@kubernetes/client-node";
import { SECOND } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import { GROUP, NAMESPACE } from "../spec/names.js";
import { ignoring, type KubeClient } from "./client.js";
import { CUSTOM_KINDS, type CustomKind, MANAGED, OWN_VERSION, pathOf } from "./kinds.js";

const EDITION = `${GROUP}/edition`;

/** It usually takes milliseconds, but 5 s where there are several API servers. */
const ESTABLISHING = { poll: 100, within: 30 * SECOND };

/** The zod schemas are the one definition of a spec, so the API server is told to keep whatever it is given. */
const ANY_OBJECT = { type: "object", "x-kubernetes-preserve-unknown-fields": true };

const definitionOf = ({ kind, plural, edition, columns }: CustomKind) => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `${plural}.${GROUP}`, labels: MANAGED, annotations: { [EDITION]: String(edition) } },
  spec: {
    group: GROUP,
    scope: "Cluster",
    names: { kind, plural },
    versions: [
      {
        name: OWN_VERSION,
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: "object", properties: { spec: ANY_OBJECT, status: ANY_OBJECT } } },
        additionalPrinterColumns: [
          ...Object.entries(columns).map(([name, { type, field }]) => ({ name, type, jsonPath: `.status.${field}` })),
          { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
        ],
      },
    ],
  },
});

const conditionOf = ({ status }: V1CustomResourceDefinition, type: string) =>
  status?.conditions?.find((it) => it.type === type);

async function define(client: KubeClient, kind: CustomKind) {
  const wanted = definitionOf(kind);
  const { name } = wanted.metadata;
  const path = pathOf("customresourcedefinitions", { name });
  let found = await client.find<V1CustomResourceDefinition>(path);
  if (!found || Number(found.metadata?.annotations?.[EDITION] ?? 0) < kind.edition) {
    found = await client.apply<V1CustomResourceDefinition>(path, wanted);
  }

  // A watch would save few requests here, and can end at any time without having told anything.
  const deadline = performance.now() + ESTABLISHING.within;
  while (conditionOf(found, "Established")?.status !== "True") {
    const names = conditionOf(found, "NamesAccepted");
    if (names?.status === "False") throw new UserError(`The API server does not serve ${name}: ${names.message}.`);
    if (performance.now() > deadline) {
      throw new UserError(`The API server does not serve ${name}. \`kubectl describe crd ${name}\` says why.`);
    }
    await sleep(ESTABLISHING.poll);
    found = await client.get<V1CustomResourceDefinition>(path);
  }
}

async function createNamespace(client: KubeClient) {
  if (await client.find(pathOf("namespaces", { name: NAMESPACE }))) return;
  await client.post(pathOf("namespaces"), { metadata: { name: NAMESPACE, labels: MANAGED } }).catch(ignoring(409));
}

/** Reads before it writes, so that a runner with no right to install can still call it. */
export async function install(client: KubeClient) {
  await Promise.all([createNamespace(client), ...Object.values(CUSTOM_KINDS).map((kind) => define(client, kind))]);
}
