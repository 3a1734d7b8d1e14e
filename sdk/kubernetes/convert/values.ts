/** The small values that many kinds have in common. */
import type { V1LabelSelector, V1NodeSelector, V1NodeSelectorRequirement } from "@kubernetes/client-node";
import { selectorOf } from "../../engine/scheduling/selector.js";
import type { Requirement, Selector } from "../../engine/model/cluster.js";
import { amountOf } from "../../spec/quantity.js";
import type { Resources } from "../../spec/shape.js";
import type { KubeObject } from "../client.js";

/** The API server sets all of these, but for the namespace of a cluster-scoped object. */
export function identityOf({ metadata = {} }: KubeObject) {
  const { uid = "", name = "", namespace = "", resourceVersion = "" } = metadata;
  return { uid, name, namespace, resourceVersion };
}

/** The generated types say `Date` where JSON has a string. */
export const timeOf = (time: Date | string | undefined) => (time ? new Date(time).getTime() : 0);

export const versionOf = (text = "") => text.replace(/^v/, "");

export const unlessEmpty = <T>(items: T[] | undefined) => (items?.length ? items : undefined);

export const toResources = (quantities: Record<string, string> = {}): Resources =>
  Object.fromEntries(Object.entries(quantities).map(([name, it]) => [name, amountOf(name, it)]));

const toRequirement = ({ key, operator, values = [] }: V1NodeSelectorRequirement): Requirement => ({
  key,
  operator: operator as Requirement["operator"],
  values,
});

export const toSelector = ({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector): Selector => [
  ...selectorOf(matchLabels),
  ...matchExpressions.map(toRequirement),
];

export const toNodeAffinity = (required: V1NodeSelector | undefined): Selector[] | undefined =>
  required?.nodeSelectorTerms.map(({ matchExpressions = [], matchFields = [] }) =>
    [...matchExpressions, ...matchFields].map(toRequirement),
  );
