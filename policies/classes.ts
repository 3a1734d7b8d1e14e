/** The hard limits of a compute class, and of the pools that serve one. */
import type { StackValidation } from "@pulumi/policy";
import { z } from "zod";
import { classTaint, DEFAULT_CLASS } from "../sdk/engine/autoscaler/group.js";
import { classSpec } from "../sdk/spec/compute-class.js";
import { gkeClassSpec } from "../sdk/spec/gke-class/index.js";
import { Label } from "../sdk/spec/names.js";
import { taints } from "../sdk/spec/node-config.js";
import { headed, policy } from "./policy.js";
import { faultsOf, ifKnown, parsed } from "./unknowns.js";
import { type ClassView, type PoolView, type View, viewsOf } from "./views.js";

const enforcementLevel = "mandatory";
const classOf = ({ props }: PoolView) => props.nodeConfig?.labels?.[Label.computeClass];

export const classRules = policy(
  {
    name: "class-rules",
    description: "A compute class must have only fields, values and combinations that its engine takes.",
    enforcementLevel,
  },
  (view) => {
    if (view.kind !== "class") return [];
    return faultsOf(view.engine === "gke" ? gkeClassSpec : z.object(classSpec.shape), view.props);
  },
);

export const classLabelAndTaint = policy(
  {
    name: "class-label-and-taint",
    description: "A pool serves one class, and has both its label and its taint.",
    enforcementLevel,
  },
  function* (view) {
    if (view.kind !== "pool") return;
    const name = classOf(view);
    const given = view.props.nodeConfig?.taints?.filter(({ key }) => key === Label.computeClass) ?? [];
    if (given.some(({ value }) => value !== name)) {
      yield `nodeConfig.taints names a class that the label ${Label.computeClass} does not: give the label and the taint the same one`;
    } else if (name && name !== DEFAULT_CLASS) {
      const { effect } = classTaint(name);
      if (parsed(taints, given)?.every((taint) => taint.effect !== effect))
        yield `nodeConfig.taints lacks the taint of the pool's class: add ${Label.computeClass}, with the label's value and the effect NO_SCHEDULE`;
    }
  },
);

const namedPools = headed({
  name: "class-pools-exist",
  description: "A pool that a rule names must exist, and carry the class's label.",
  enforcementLevel,
  settings: { externalPools: z.array(z.string()).default([]) },
});

function* strayPools(view: ClassView, all: View[], externalPools: string[]) {
  const pools = all.filter((it): it is PoolView => it.kind === "pool" && it.engine === view.engine);
  for (const [index, rule] of (view.props.priorities ?? []).entries()) {
    for (const name of rule.nodepools ?? []) {
      if (externalPools.includes(name)) continue;
      const naming = `${view.at}priorities[${index}].nodepools names ${JSON.stringify(name)}`;
      const found = pools.filter((pool) => pool.name() === name);
      if (!found.length) yield `${naming}, which is no pool of this stack: declare it, or list it in externalPools`;
      else if (found.every((pool) => (classOf(pool) ?? DEFAULT_CLASS) !== view.name()))
        yield `${naming}, which does not serve this class: set its label ${Label.computeClass} to the class's name`;
    }
  }
}

const validateStack: StackValidation = (args, report) => {
  const { externalPools } = namedPools.settingsOf(args);
  const resources = args.resources.map((it) => ({ urn: it.urn, views: ifKnown(() => viewsOf(it)) ?? [] }));
  const all = resources.flatMap(({ views }) => views);
  for (const { urn, views } of resources) {
    for (const view of views.filter((it) => it.kind === "class")) {
      ifKnown(() => {
        for (const sentence of strayPools(view, all, externalPools)) report(sentence, urn);
      });
    }
  }
};

export const classPoolsExist = { ...namedPools.policy, validateStack };
