/** The small values that many kinds have in common. */
import type { V1LabelSelector, V1NodeSelector, V1NodeSelectorRequirement } from "@kubernetes/client-node";
import { selectorOf } from "../../engine/scheduling/selector.js";
import type { Requirement, Selector } from "../../engine/model/cluster.js";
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

const DECIMAL: Record<string, number> = { n: -9, u: -6, m: -3, "": 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/** Rounds up, as the scheduler does. The power of ten is applied in the text, since 1.1 * 1000 is above 1100. */
function amountOf(quantity: string, power: number): number {
  const [, digits = "0", suffix = ""] = /^([-+]?[\d.]+)(.*)$/.exec(quantity) ?? [];
  const binary = BINARY.indexOf(suffix) + 1;
  const exponent = binary ? 0 : (DECIMAL[suffix] ?? Number(suffix.slice(1)));
  return Math.ceil(Number(`${digits}e${exponent + power}`) * 1024 ** binary);
}

export const toResources = (quantities: Record<string, string> = {}): Resources =>
  Object.fromEntries(Object.entries(quantities).map(([name, it]) => [name, amountOf(it, name === "cpu" ? 3 : 0)]));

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
