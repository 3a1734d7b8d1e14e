/** The pools and workloads that every contender rolls. */
import { createHash } from "node:crypto";
import { SECOND } from "../../../sdk/spec/duration.js";

export interface Profile {
  /** In each zone. */
  nodes: number;
  zones: number;
  /** Without it the strategy is blue-green, with batches of a quarter and no soak. */
  maxSurge?: number;
  /** A node has room for this many of the smallest pods. */
  slots: number;
  full: number;
  /** The fewest and the most replicas of a workload. Each has a budget of `maxUnavailable: 1`. */
  replicas: [number, number];
  /** The replicas of one more Deployment. */
  largest?: number;
  /** Pods take one to three slots, and every fifth workload is a StatefulSet. */
  mixed?: boolean;
  /** In seconds. With `loadBalancer`, there is such a Service, and a machine stays that long after it has left it. */
  seconds: { boot: number; podStart: number; podStop: number; stableFor: number; loadBalancer?: number };
}

export interface App {
  replicas: number;
  slots: number;
  kind: "Deployment" | "StatefulSet";
}

const SHORT = { boot: 12, podStart: 1, podStop: 2, stableFor: 0 };
const LONG = { boot: 60, podStart: 17.5, podStop: 15, stableFor: 5 };
const USUAL: Profile = { nodes: 24, zones: 1, maxSurge: 4, slots: 12, full: 0.75, replicas: [2, 8], seconds: SHORT };

export const PROFILES = {
  defaults: {
    ...USUAL,
    nodes: 4,
    maxSurge: 1,
    replicas: [2, 4],
    seconds: { ...LONG, stableFor: 30, loadBalancer: 120 },
  },
  realistic: { ...USUAL, seconds: LONG },
  large: { ...USUAL, nodes: 100, maxSurge: 5, slots: 4, replicas: [2, 6], seconds: { ...SHORT, boot: 10 } },
  "boot-limited": USUAL,
  "budget-limited": { ...USUAL, largest: 26, seconds: { ...SHORT, boot: 2, podStart: 3 } },
  "nearly-full": { ...USUAL, full: 0.94, replicas: [2, 6] },
  "three-zones": { ...USUAL, nodes: 8, zones: 3 },
  mixed: { ...USUAL, mixed: true },
  "blue-green": { ...USUAL, maxSurge: undefined },
} satisfies Record<string, Profile>;

const slotsTaken = ({ nodes, zones, slots, full }: Profile) => Math.round(nodes * zones * slots * full);

export function appsOf(profile: Profile, seed: string): App[] {
  const { largest = 0, mixed } = profile;
  const [fewest, most] = profile.replicas;
  const apps: App[] = largest ? [{ replicas: largest, slots: 1, kind: "Deployment" }] : [];
  for (let left = slotsTaken(profile) - largest; left > 0;) {
    const draw = createHash("sha256").update(`${seed} ${apps.length}`).digest();
    const slots = mixed ? Math.min(left, 1 + (draw.readUInt32BE(4) % 3)) : 1;
    const replicas = Math.min(Math.floor(left / slots), fewest + (draw.readUInt32BE() % (most - fewest + 1)));
    apps.push({ replicas, slots, kind: mixed && apps.length % 5 === 4 ? "StatefulSet" : "Deployment" });
    left -= replicas * slots;
  }
  // The largest pods are placed first, while every node still has room for them.
  return apps.sort((a, b) => b.slots - a.slots);
}

/** The most nodes that can be away while every pod still has a place, as far as a zone has a use for that. */
export function spareNodes(profile: Profile) {
  const { nodes, zones, slots, maxSurge = nodes } = profile;
  return Math.min(nodes * zones - Math.ceil(slotsTaken(profile) / slots), nodes - maxSurge);
}

/** The longest budget's chain of moves, or the boots that follow each other when `atOnce` machines may boot. */
export function boundOf({ nodes, zones, seconds }: Profile, apps: App[], atOnce: number) {
  const boots = zones * Math.ceil(nodes / atOnce) * (seconds.boot + seconds.stableFor);
  // A StatefulSet makes a successor only once the pod has gone.
  const chains = apps.map(
    ({ replicas, kind }) => replicas * (seconds.podStart + (kind === "StatefulSet" ? seconds.podStop : 0)),
  );
  return Math.max(boots, ...chains) * SECOND;
}

/** Of an n2-standard-4, a little under what it has for pods. */
export const millicoresOf = (profile: Profile, app: App) => Math.floor(3900 / profile.slots) * app.slots;
