/** What each cause of a removal implies. No other code tells the causes apart to decide how a node is emptied. */
import type { PoolSpec } from "../../spec/stored.js";
import type { Cause } from "../model/pool-record.js";

interface Implications {
  /** A new machine takes its place, so its pods can count on that one's room. */
  replaced: boolean;
  /** The settings let its node go before that machine is there, so its pods may have to wait for a node. */
  mayGoFirst(settings: PoolSpec["settings"]): boolean;
  /** It is kept until its workloads have been seen to run on the new revision. */
  awaitsCanary: boolean;
  /** Nobody asked for it, so it backs out at any doubt. */
  voluntary: boolean;
  /**
   * After `drain.timeout`. `configured` follows `drain.onTimeout`. The others have no rollout to pause or to go on
   * with: `report` asks for a person unless the user chose `force`, `wait` does so and never forces, and `cancel`
   * keeps the node.
   */
  onTimeout: "configured" | "report" | "wait" | "cancel";
}

const never = () => false;
const withUnavailable = (settings: PoolSpec["settings"]) => settings.upgradeSettings.maxUnavailable > 0;

const REMOVAL = { replaced: false, mayGoFirst: never, awaitsCanary: false, voluntary: false } as const;
const REPLACEMENT = { ...REMOVAL, replaced: true, mayGoFirst: withUnavailable } as const;

export const CAUSES: Record<Cause, Implications> = {
  upgrade: { ...REPLACEMENT, awaitsCanary: true, onTimeout: "configured" },
  rollback: { ...REPLACEMENT, onTimeout: "report" },
  recycle: { ...REPLACEMENT, mayGoFirst: (settings) => settings.recycleDeletesFirst, onTimeout: "wait" },
  // These two do not count as nodes, and may hold the only place in the budget that a replacement could have.
  reclaim: { ...REPLACEMENT, mayGoFirst: () => true, onTimeout: "report" },
  lost: { ...REPLACEMENT, mayGoFirst: () => true, onTimeout: "report" },
  resize: { ...REMOVAL, onTimeout: "report" },
  deletion: { ...REMOVAL, onTimeout: "report" },
  unneeded: { ...REMOVAL, voluntary: true, onTimeout: "cancel" },
};
