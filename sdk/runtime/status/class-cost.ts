/** What a group's nodes cost, at list prices. */
import { z } from "zod";
import { idleShareOf, isSpot, listPriceOfNode } from "../../engine/autoscaler/cost.js";
import { type Group, zoneOf } from "../../engine/autoscaler/group.js";
import { Tiers } from "../../engine/autoscaler/tiers.js";

export const classCost = z.object({
  /** For each hour, at list prices, in the driver's currency. Google's are US dollars in us-central1. */
  hourly: z.number(),
  /** The share of that which goes to Spot machines, from 0 to 1. */
  spotShare: z.number(),
  /** The share that goes to room which no pod requests. */
  wasteShare: z.number(),
  /** By the best rule that each node meets. `rule` is its place in `priorities`, and is absent for nodes that meet none. */
  rules: z.array(z.object({ rule: z.int().optional(), nodes: z.int(), share: z.number() })),
  /** Nodes whose price the driver does not know. They are left out. */
  unpricedNodes: z.int(),
});
export type ClassCost = z.output<typeof classCost>;

const rounded = (value: number, digits: number) => Number(value.toFixed(digits));

export function costOf(group: Group): ClassCost {
  const tiers = new Tiers(group);
  const nodes = group.pools.flatMap((pool) =>
    [...Map.groupBy(pool.nodes, zoneOf)].flatMap(([zone, inZone]) => {
      const rule = tiers.ruleOf(pool, zone)?.index;
      return inZone.map((node) => ({ node, rule, price: listPriceOfNode(pool, node) }));
    }),
  );
  const priceOf = (some: typeof nodes) => some.reduce((sum, { price = 0 }) => sum + price, 0);
  const hourly = priceOf(nodes);
  const shareOf = (amount: number) => rounded(amount / (hourly || 1), 2);
  return {
    hourly: rounded(hourly, 4),
    spotShare: shareOf(priceOf(nodes.filter(({ node }) => isSpot(node)))),
    wasteShare: shareOf(nodes.reduce((sum, { node, price = 0 }) => sum + price * idleShareOf(group.view, node), 0)),
    rules: [...Map.groupBy(nodes, ({ rule }) => rule)]
      .sort(([a = Infinity], [b = Infinity]) => a - b)
      .map(([rule, ofRule]) => ({ rule, nodes: ofRule.length, share: shareOf(priceOf(ofRule)) })),
    unpricedNodes: nodes.filter(({ price }) => price === undefined).length,
  };
}

const percent = (share: number) => `${Math.round(100 * share)}%`;

export const money = (hourly: number) => `$${hourly.toFixed(hourly < 1 ? 3 : 2)}/h`;

export function describeCost({ hourly, spotShare, wasteShare, rules, unpricedNodes }: ClassCost): string {
  const shares = rules.map(
    ({ rule, share }) => `${percent(share)} on ${rule === undefined ? "no rule" : `priorities[${rule}]`}`,
  );
  const unpriced = unpricedNodes ? ` Nodes with no known price are left out: ${unpricedNodes}.` : "";
  return `It costs ${money(hourly)} at list prices: ${shares.join(", ")}, and ${percent(spotShare)} on Spot. ${percent(wasteShare)} pays for room that no pod requests.${unpriced}`;
}
