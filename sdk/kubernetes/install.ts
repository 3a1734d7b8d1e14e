import { setTimeout as sleep } from "node:timers/promises";
import type { V1CustomResourceDefinition } from "@kubernetes/client-node";
import { classStatus } from "../runtime/class/resource.js";
import { poolStatus } from "../runtime/pool/resource.js";
import { storedClass } from "../spec/compute-class.js";
import { SECOND } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import { GROUP, NAMESPACE } from "../spec/names.js";
import { storedSpec } from "../spec/stored.js";
import { ignoring, type KubeClient } from "./client.js";
import DESCRIPTIONS from "./descriptions.json" with { type: "json" };
import { CUSTOM_KINDS, type CustomKind, type CustomName, MANAGED, OWN_VERSION, pathOf } from "./kinds.js";
import { resourceSchema } from "./schema.js";

const EDITION = `${GROUP}/edition`;

/** It usually takes milliseconds, but 5 s where there are several API servers. */
const ESTABLISHING = { poll: 100, within: 30 * SECOND };

const SCHEMAS: Record<CustomName, () => object> = {
  pools: () => resourceSchema(storedSpec, poolStatus, DESCRIPTIONS.pools),
  classes: () => resourceSchema(storedClass, classStatus, DESCRIPTIONS.classes),
};

export const definitionOf = (
  name: CustomName,
  { kind, plural, shortName, edition, columns }: CustomKind = CUSTOM_KINDS[name],
) => ({
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `${plural}.${GROUP}`, labels: MANAGED, annotations: { [EDITION]: String(edition) } },
  spec: {
    group: GROUP,
    scope: "Cluster",
    names: { kind, plural, shortNames: [shortName] },
    versions: [
      {
        name: OWN_VERSION,
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema: SCHEMAS[name]() },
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

async function define(client: KubeClient, which: CustomName) {
  const kind = CUSTOM_KINDS[which];
  const name = `${kind.plural}.${GROUP}`;
  const path = pathOf("customresourcedefinitions", { name });
  let found = await client.find<V1CustomResourceDefinition>(path);
  if (!found || Number(found.metadata?.annotations?.[EDITION] ?? 0) < kind.edition) {
    found = await client.apply<V1CustomResourceDefinition>(path, definitionOf(which));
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
  await Promise.all([createNamespace(client), define(client, "pools"), define(client, "classes")]);
}
