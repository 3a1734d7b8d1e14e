/** Capacity that a class keeps with no pod asking for it: `minimumCapacity` and `headroom`. */
import { Label } from "../../spec/names.js";
import type { Resources } from "../../spec/shape.js";
import type { Pod } from "../model/cluster.js";
import type { Capacity } from "./capacity.js";
import type { Group, PoolTemplate } from "./group.js";
import type { Placing, ScaleUp } from "./scale-up.js";
import { meets, type Tiers } from "./tiers.js";

/** Headroom is kept in equal pieces of about one core or 4 GiB, so that scraps too small for a pod do not count. */
const PIECE = { cpu: 1000, memory: 4 * 2 ** 30, most: 200 };

export interface Floor {
  /** As the user wrote it, such as `priorities[1].minimumCapacity`. */
  field: string;
  nodes: number;
  counts(kind: PoolTemplate, zone: string): boolean;
}

/** A placeholder's place, for the field that asked for it. */
export type Reserve = Placing & { field: string };

/** The rules' floors come first, as their nodes also count toward the class's. */
export function floorsOf({ settings }: Group, tiers: Tiers): Floor[] {
  const ofRules = tiers.rules.map(({ rule, index }): Floor => ({
    field: `priorities[${index}].minimumCapacity`,
    nodes: rule.minimumCapacity?.targetNodeCount ?? 0,
    counts: (kind, zone) => meets(kind, rule, zone),
  }));
  const ofClass = {
    field: "minimumCapacity",
    nodes: settings.minimumCapacity?.targetNodeCount ?? 0,
    counts: () => true,
  };
  return [...ofRules, ofClass].filter(({ nodes }) => nodes > 0);
}

/** The first floor that `after` is under, and further than `before` was. */
export const floorBrokenBy = (floors: readonly Floor[], before: Capacity, after: Capacity) =>
  floors.find(({ nodes, counts }) => after.count(counts) < Math.min(nodes, before.count(counts)));

/** It exists only in a packing. It asks for the class, and tolerates every taint. */
const placeholder = ({ name = "" }: Group, uid: string, requests: Resources): Pod => ({
  uid,
  namespace: "",
  name: uid,
  labels: {},
  createdAt: 0,
  phase: "Pending",
  ready: false,
  crashLooping: false,
  unschedulable: false,
  gracePeriod: 0,
  mirror: false,
  critical: false,
  priority: 0,
  runsToCompletion: false,
  claims: [],
  placement: { requests, nodeSelector: { [Label.computeClass]: name }, tolerations: [{ operator: "Exists" }] },
});

export function fillFloors(group: Group, floors: readonly Floor[], capacity: Capacity, scaleUp: ScaleUp): Reserve[] {
  const reserves: Reserve[] = [];
  for (const floor of floors) {
    for (let missing = floor.nodes - capacity.count(floor.counts); missing > 0; missing--) {
      const pod = placeholder(group, `floor ${reserves.length}`, {});
      const placings = scaleUp.place(capacity, [pod], { nodes: [], accepts: (it) => floor.counts(it.kind, it.zone) });
      reserves.push(...placings.map((it) => ({ ...it, field: floor.field })));
      if (!placings[0]?.node) break;
    }
  }
  return reserves;
}

export function headroomPieces(group: Group): Pod[] {
  const { cpu = 0, memory = 0 } = group.settings.headroom ?? {};
  const count = Math.min(PIECE.most, Math.ceil(Math.max(cpu / PIECE.cpu, memory / PIECE.memory)));
  const requests = { cpu: Math.ceil(cpu / count), memory: Math.ceil(memory / count) };
  return Array.from({ length: count }, (_, index) => placeholder(group, `headroom ${index}`, requests));
}
