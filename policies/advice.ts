/** Settings that are valid, and seldom what was meant. */
import type { ResourceValidation } from "@pulumi/policy";
import { z } from "zod";
import { bootDiskTypes } from "../sdk/clouds/google/catalogue.js";
import { archOf } from "../sdk/spec/google-names.js";
import { canonical } from "../sdk/spec/revision.js";
import { eachChoice, headed, policy } from "./policy.js";
import { guarded, ifKnown } from "./unknowns.js";
import { upgradeOf } from "./upgrades.js";
import { choicesOf } from "./views.js";

const enforcementLevel = "advisory";

export const spotOnlyClass = policy(
  { name: "spot-only-class", description: "A class should have a way out when Spot is sold out.", enforcementLevel },
  function* (view) {
    if (view.kind !== "class") return;
    const { priorities = [] } = view.props;
    if (!priorities.length || !priorities.every((rule) => rule.spot)) return;
    yield "priorities are all Spot, so no rule can be met when that is sold out: end with an on-demand rule";
  },
);

const anyRule = z.looseObject({});

export const unreachableRule = policy(
  { name: "unreachable-rule", description: "Every rule should be able to win.", enforcementLevel },
  function* (view) {
    if (view.kind === "defaults") return;
    const [list, rules] =
      view.kind === "pool" ? ["fallback", view.props.fallback] : ["priorities", view.props.priorities];
    const seen = new Map<string, number>();
    for (const [index, rule] of (rules ?? []).entries()) {
      const { priorityScore: _score, spot, ...rest } = anyRule.safeParse(rule).data ?? {};
      const key = canonical({ ...rest, spot: spot === true });
      const twin = seen.get(key);
      if (twin === undefined) seen.set(key, index);
      else
        yield `${list}[${index}] asks for the same as ${list}[${twin}], so one of them never wins: remove or change it`;
    }
  },
);

export const mixedArchitectures = policy(
  { name: "mixed-architectures", description: "Fallbacks should share a processor architecture.", enforcementLevel },
  function* (view) {
    const [first, ...others] = eachChoice(view, ({ field, family }) => {
      const name = family();
      return name ? { field, arch: archOf(name) } : undefined;
    });
    const odd = others.find(({ arch }) => arch !== first?.arch);
    if (first && odd)
      yield `${odd.field} is ${odd.arch}, and ${first.field} is ${first.arch}: keep to one, unless every image is built for both`;
  },
);

/** `pd` or `hyperdisk`. */
const generationOf = (diskType: string) => diskType.replace(/-.*/, "");

export const mixedDiskTypes = policy(
  { name: "mixed-disk-types", description: "Fallbacks should be able to attach the same volumes.", enforcementLevel },
  function* (view) {
    const all = eachChoice(view, ({ field, family }) => {
      const name = family();
      const takes = new Set(name ? bootDiskTypes(name).map(generationOf) : []);
      return takes.size === 1 ? { field, takes: takes.has("pd") ? "Persistent Disk" : "Hyperdisk" } : undefined;
    });
    const [first] = all;
    const odd = all.find(({ takes }) => takes !== first?.takes);
    if (first && odd)
      yield `${odd.field} takes ${odd.takes}, and ${first.field} takes ${first.takes}, so a pod's volume may not follow it: keep to families of one kind`;
  },
);

export const scarceMachines = policy(
  {
    name: "scarce-machines",
    description: "A scarce machine should not be given up before its replacement exists, unless it is reserved.",
    enforcementLevel,
    settings: { families: z.array(z.string()).default([]) },
  },
  function* (view, { families }) {
    const [choice] = choicesOf(view);
    const unavailable = upgradeOf(view)?.maxUnavailable;
    if (view.kind !== "pool" || !choice || !unavailable) return;
    const affinity = view.props.nodeConfig?.reservationAffinity?.consumeReservationType;
    if (affinity === "SPECIFIC_RESERVATION" || affinity === "ANY_RESERVATION_THEN_FAIL") return;
    if (choice.gpu() || families.includes(choice.family() ?? ""))
      yield `upgradeSettings.maxUnavailable is ${unavailable} on scarce machines, which may not be had again once deleted: set it to 0, or name a reservation`;
  },
);

interface Budget {
  spec?: { maxUnavailable?: number | string; minAvailable?: number | string };
}

const validateBudget: ResourceValidation = ({ type, props }, report) => {
  if (type !== "kubernetes:policy/v1:PodDisruptionBudget") return;
  ifKnown(() => {
    const { maxUnavailable, minAvailable } = guarded<Budget>(props).spec ?? {};
    const outcome = "so no pod can be evicted and no drain can end";
    if (maxUnavailable === 0 || maxUnavailable === "0%")
      report(`spec.maxUnavailable is 0, ${outcome}: allow at least 1`);
    if (minAvailable === "100%") report(`spec.minAvailable is 100%, ${outcome}: lower it`);
  });
};

export const closedBudget = {
  ...headed({ name: "closed-budget", description: "A PodDisruptionBudget should be able to open.", enforcementLevel })
    .policy,
  validateResource: validateBudget,
};
