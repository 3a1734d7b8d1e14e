import { PolicyPack } from "@pulumi/policy";
import { UserError } from "../sdk/spec/errors.js";
import * as advice from "./advice.js";
import * as classes from "./classes.js";
import * as clusters from "./clusters.js";
import * as limits from "./limits.js";
import * as organisation from "./organisation.js";
import type { Level } from "./policy.js";

export * from "./advice.js";
export * from "./classes.js";
export * from "./clusters.js";
export * from "./limits.js";
export * from "./organisation.js";

/** Every policy, for a pack of your own. */
export const policies = [
  ...Object.values(limits),
  ...Object.values(classes),
  ...Object.values(clusters),
  ...Object.values(organisation),
  ...Object.values(advice),
];

/** By policy name: a level, or the policy's settings. `all` sets the level of those that are given none. */
export type PolicyOptions = { all?: Level } & {
  [Policy in (typeof policies)[number] as Policy["name"]]?: Level | ({ enforcementLevel?: Level } & Policy["defaults"]);
};

/**
 * A whole policy pack. A file given to `--policy-pack-config` overrides the options.
 *
 * @example
 * nodePoolPolicies({ "pool-size": { maxNodes: 200 }, "no-forced-drain": "mandatory" });
 */
export function nodePoolPolicies(options: PolicyOptions = {}): PolicyPack {
  const names: string[] = ["all", ...policies.map(({ name }) => name)];
  const strange = Object.keys(options).filter((name) => !names.includes(name));
  if (strange.length) throw new UserError(`No policy is called ${strange.join(" or ")}. Use ${names.join(", ")}`);
  return new PolicyPack("nodepools", { policies }, options);
}
