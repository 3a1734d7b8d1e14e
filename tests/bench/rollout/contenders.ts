/** Who rolls each profile. Each script has a contender of ours with the same budgets. */
import type { PoolInput } from "../../../sdk/spec/pool.js";
import { type Profile, type PROFILES, spareNodes } from "./profiles.js";
import { blueGreen, rollingWindow, type Script } from "./scripts.js";

export interface Contender {
  name: string;
  /** How many machines it may boot at once in a zone, where that is fixed. */
  atOnce?: number;
  script?: Script;
  /** For ours. */
  settings?: Pick<PoolInput, "upgradeSettings" | "drain">;
  /** For ours: the script that it is set against, and by how much it should be faster. */
  rival?: { name: string; target: number };
}

const AT_EQUAL_BUDGETS = 1.1;
const BATCH = 0.25;

function surgePair(maxSurge: number, maxUnavailable: number, target = AT_EQUAL_BUDGETS): Contender[] {
  const suffix = maxUnavailable ? `, maxUnavailable ${maxUnavailable}` : "";
  const atOnce = maxSurge + maxUnavailable;
  const settings = { upgradeSettings: { maxSurge, maxUnavailable, maxParallel: atOnce } };
  return [
    { name: `window${suffix}`, atOnce, script: rollingWindow(maxSurge, maxUnavailable) },
    { name: `ours${suffix}`, atOnce, settings, rival: { name: `window${suffix}`, target } },
  ];
}

function blueGreenPair({ nodes: atOnce }: Profile): Contender[] {
  const blueGreenSettings = { nodePoolSoakDuration: "0s", standardRolloutPolicy: { batchPercentage: BATCH } } as const;
  const settings = { upgradeSettings: { strategy: "BLUE_GREEN", blueGreenSettings, maxParallel: atOnce } } as const;
  return [
    { name: "batches", atOnce, script: blueGreen(BATCH) },
    { name: "ours", atOnce, settings, rival: { name: "batches", target: AT_EQUAL_BUDGETS } },
  ];
}

export function contendersFor(name: keyof typeof PROFILES, profile: Profile): Contender[] {
  const { maxSurge } = profile;
  if (!maxSurge) return blueGreenPair(profile);
  if (name === "defaults") return surgePair(maxSurge, 0, 1.5);
  const spare = spareNodes(profile);
  const contenders = [...surgePair(maxSurge, 0), ...surgePair(maxSurge, spare)];
  if (name === "boot-limited" || name === "large") {
    const upgradeSettings = { maxSurge, maxUnavailable: "auto", maxParallel: maxSurge + spare } as const;
    const rival = { name: "window", target: name === "large" ? 4 : 2 };
    contenders.push({ name: 'ours, "auto"', settings: { upgradeSettings }, rival });
  }
  if (name === "budget-limited") {
    const settings = { upgradeSettings: { maxSurge }, drain: { surgeReplicas: true } };
    contenders.push({ name: "ours, surgeReplicas", settings, rival: { name: "window", target: 2 } });
  }
  return contenders;
}
