/** The pools and workloads that every contender rolls. */
import { createHash } from "node:crypto";
import { SECOND } from "../../../sdk/spec/duration.js";

export interface Profile {
  nodes: number;
  maxSurge: number;
  /** Ours runs with `maxUnavailable: "auto"`. */
  auto?: boolean;
  /** Pods are of one size, and a node has room for this many. */
  slots: number;
  full: number;
  /** The fewest and the most replicas of a Deployment. Each has a budget of `maxUnavailable: 1`. */
  replicas: [number, number];
  /** The replicas of one more Deployment. */
  largest?: number;
  /** In seconds. `stableFor` is the health gate. */
  seconds: { boot: number; podStart: number; podStop: number; stableFor: number };
}

const SHORT = { boot: 12, podStart: 1, podStop: 2, stableFor: 0 };
const USUAL: Profile = { nodes: 24, maxSurge: 4, slots: 12, full: 0.75, replicas: [2, 8], seconds: SHORT };

/** The longest come first, so that a pass does not end with one run alone. */
export const PROFILES = {
  auto: {
    nodes: 100,
    maxSurge: 5,
    auto: true,
    slots: 4,
    full: 0.75,
    replicas: [2, 6],
    seconds: { ...SHORT, boot: 10 },
  },
  realistic: { ...USUAL, seconds: { boot: 60, podStart: 17.5, podStop: 15, stableFor: 5 } },
  "boot-limited": USUAL,
  "budget-limited": {
    ...USUAL,
    largest: 26,
    seconds: { ...SHORT, boot: 2, podStart: 3 },
  },
  "nearly-full": { ...USUAL, full: 0.94, replicas: [2, 6] },
} satisfies Record<string, Profile>;

export const podsOf = ({ nodes, slots, full }: Profile) => Math.round(nodes * slots * full);

/** The replicas of each Deployment. */
export function appsOf(profile: Profile, seed: string): number[] {
  const [fewest, most] = profile.replicas;
  const apps = profile.largest ? [profile.largest] : [];
  for (let left = podsOf(profile) - (profile.largest ?? 0); left > 0;) {
    const draw = createHash("sha256").update(`${seed} ${apps.length}`).digest().readUInt32BE();
    const replicas = Math.min(left, fewest + (draw % (most - fewest + 1)));
    apps.push(replicas);
    left -= replicas;
  }
  return apps;
}

/** The most nodes that can be away while every pod still has a place. */
export const spareNodes = (profile: Profile) => profile.nodes - Math.ceil(podsOf(profile) / profile.slots);

/** The longest budget's chain of moves, or the boots that follow each other when `atOnce` machines may boot. */
export function boundOf({ nodes, seconds }: Profile, apps: number[], atOnce: number) {
  const boots = Math.ceil(nodes / atOnce) * (seconds.boot + seconds.stableFor);
  return Math.max(boots, Math.max(...apps) * seconds.podStart) * SECOND;
}
