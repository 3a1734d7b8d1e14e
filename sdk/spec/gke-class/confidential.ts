/** Which machines each kind of Confidential VM runs on. */
import type { Refuse } from "../cross-check.js";
import type { GkeRule } from "./rule.js";

interface Support {
  families: string[];
  /** A final `*` stands for any size. */
  types: string[];
  /** The only GPU that a family may name. */
  gpus: Map<string, string>;
}

const AMD = ["n2d", "c2d", "c3d", "c4d"];
const H100 = "nvidia-h100-80gb";

const SUPPORT: Record<string, Support> = {
  SEV: {
    families: AMD,
    types: [...AMD.map((family) => `${family}-*`), "g4-standard-48"],
    gpus: new Map([["g4", "nvidia-rtx-pro-6000"]]),
  },
  SEV_SNP: { families: ["n2d"], types: ["n2d-*"], gpus: new Map() },
  TDX: {
    families: ["c3", "c4", "a3", "a4"],
    types: ["c3-standard-*", "c4-standard-*", "a3-highgpu-1g", "a4-highgpu-8g"],
    gpus: new Map(Object.entries({ c3: H100, c4: H100, a3: H100, a4: "nvidia-b200" })),
  },
};

export function checkConfidentialRule(
  technology: string,
  { machineFamily, machineType, gpu }: GkeRule,
  refuse: Refuse,
) {
  const family = machineFamily ?? machineType?.split("-")[0];
  if (family === undefined) return refuse("", "needs machineFamily or machineType with confidentialNodeType");
  if (!Object.hasOwn(SUPPORT, technology)) return;
  const { families, types, gpus } = SUPPORT[technology] as Support;
  const allow = (field: string, given: string | undefined, allowed: string[]) => {
    const matches = (it: string) => (it.endsWith("*") ? given?.startsWith(it.slice(0, -1)) : given === it);
    if (given !== undefined && allowed.length && !allowed.some(matches))
      refuse(field, `must be one of ${allowed.join(", ")} with confidentialNodeType ${technology}`);
  };
  allow("machineFamily", machineFamily, families);
  allow("machineType", machineType, types);
  allow("gpu.type", gpu?.type, [gpus.get(family) ?? []].flat());
}
