import assert from "node:assert/strict";
import * as fc from "fast-check";
import { toResources } from "../../sdk/kubernetes/convert/values.js";
import { classSchema } from "../../sdk/spec/compute-class.js";
import { parseDuration } from "../../sdk/spec/duration.js";
import { UserError } from "../../sdk/spec/errors.js";
import { LIMITS } from "../../sdk/spec/limits.js";
import { fieldOf, parse, problemsOf, valueAt } from "../../sdk/spec/parse.js";
import { poolSchema } from "../../sdk/spec/pool.js";
import { VALID, withConfig } from "./inputs.js";

const SEEDED = { seed: 1, numRuns: 1000 };

const RULE = {
  machineFamily: "n2",
  spot: true,
  storage: { localSSDCount: 1 },
  reservations: { affinity: "None" },
  location: { zones: VALID.nodeLocations },
};
const MARKS = { labels: { team: "web" }, taints: [{ key: "team", value: "web", effect: "NoSchedule" }] };
const POOL = {
  ...VALID,
  ...withConfig({ ...MARKS, metadata: { a: "b" }, guestAccelerators: [], tags: ["web"] }),
  fallback: [RULE],
  upgradeSettings: { strategy: "BLUE_GREEN", blueGreenSettings: { standardRolloutPolicy: { batchNodeCount: 1 } } },
  drain: { timeout: "1h" },
  health: { prometheus: { url: "http://example.com", query: "up", min: 1 } },
  maintenanceWindows: [{ startTime: "02:00", duration: "4h", timeZone: "UTC" }],
};
const CLASS = {
  name: "batch",
  cloud: VALID.cloud,
  nodeLocations: VALID.nodeLocations,
  priorities: [
    { ...RULE, priorityScore: 2, nodeLabels: MARKS.labels, taints: MARKS.taints },
    { nodepools: ["web"], priorityScore: 1 },
  ],
  nodePoolAutoCreation: { enabled: true },
};

type Path = string[];

const pathsIn = (value: unknown): Path[] =>
  Object.entries(typeof value === "object" ? (value ?? {}) : {}).flatMap(([key, it]) => [
    [key],
    ...pathsIn(it).map((path) => [key, ...path]),
  ]);

function edited(input: object, path: Path, value: unknown) {
  const copy = structuredClone(input);
  Object.assign(valueAt(copy, path.slice(0, -1)) as object, { [path.at(-1) ?? ""]: value });
  return copy;
}

describe("a duration of any text", () => {
  it("is a whole number of milliseconds, or none", async () => {
    const text = fc.oneof(fc.string(), fc.stringMatching(/^[-+]?[\d.e]{0,25}(ms|s|m|h|d)?$/));
    const isSound = (ms = 0) => Number.isInteger(ms) && ms >= 0;
    await fc.assert(
      fc.property(text, (it) => isSound(parseDuration(it))),
      SEEDED,
    );
  });
});

describe("a quantity", () => {
  it("is the same amount in each of its spellings", async () => {
    const property = fc.property(fc.nat(1e6), (n) => {
      const cpus = [`${n}m`, `${n / 1000}`, `${n}e-3`, `${n}000u`].map((cpu) => toResources({ cpu }).cpu);
      const bytes = [`${n}Mi`, `${n * 1024}Ki`, `${n * 2 ** 20}`].map((memory) => toResources({ memory }).memory);
      assert.deepEqual([new Set(cpus), new Set(bytes)], [new Set([n]), new Set([n * 2 ** 20])]);
    });
    await fc.assert(property, SEEDED);
  });

  it("is read from any text without an error", async () => {
    await fc.assert(
      fc.property(fc.string(), (cpu) => typeof toResources({ cpu }).cpu === "number"),
      SEEDED,
    );
  });
});

for (const [what, schema, input] of [
  ["a pool", poolSchema, POOL],
  ["a class", classSchema, CLASS],
] as const) {
  describe(what, () => {
    it("is accepted, or refused with an error of our own, with any value in any field", async () => {
      parse(schema, input, what);
      const word = fc.constantFrom(null, undefined, [null], "__proto__", "constructor", "toString", { toString: 1 });
      const value = fc.oneof(word, fc.anything({ maxDepth: 2 }));
      const property = fc.property(fc.constantFrom(...pathsIn(input)), value, (path, it) => {
        try {
          parse(schema, edited(input, path, it), what);
        } catch (error) {
          if (!(error instanceof UserError)) throw error;
        }
      });
      await fc.assert(property, { ...SEEDED, numRuns: 3000 });
    });

    it("is refused when its machine settings have more bytes than their Secret can hold", () => {
      const nodeConfig = {
        ...(schema === poolSchema && VALID.nodeConfig),
        startupScript: "€".repeat(LIMITS.templateBytes / 2),
      };
      assert.throws(() => parse(schema, { ...input, nodeConfig }, what), /nodeConfig must be under 256 KiB/);
    });
  });
}

describe("a pool's input", () => {
  const refused = (input: object) => problemsOf(poolSchema, input).map(({ field }) => field);

  it("refuses quotes, substitutions and markup in whatever reaches a script or a filter", () => {
    const paths = [
      ["name"],
      ["version"],
      ["cloud", "project"],
      ["nodeLocations", "0"],
      ["nodeConfig", "machineType"],
      ["nodeConfig", "labels", "team"],
      ["nodeConfig", "taints", "0", "key"],
      ["nodeConfig", "taints", "0", "value"],
    ];
    for (const text of ["'", '" OR "', "$(id)", "`id`", "<b>", ",a=b", "\n"]) {
      assert.ok(refused(edited(POOL, ["nodeConfig", "labels", `a${text}`], "b")).length, text);
      for (const path of paths)
        assert.ok(refused(edited(POOL, path, String(valueAt(POOL, path)) + text)).length, fieldOf(path) + text);
    }
  });

  it("is refused one step past each limit", () => {
    const names = (limit: number) => Array.from({ length: limit + 1 }, (_, index) => `n${index}`);
    const beyond = {
      nodeCount: LIMITS.nodes + 1,
      nodeLocations: names(LIMITS.zones).map((name) => `us-central1-${name}`),
      fallback: names(LIMITS.rules).map(() => ({ spot: true })),
      "nodeConfig.labels": Object.fromEntries(names(LIMITS.labels).map((key) => [key, ""])),
      "nodeConfig.taints": names(LIMITS.taints).map((key) => ({ key, effect: "NoSchedule" })),
      nodeConfig: { ...VALID.nodeConfig, startupScript: "#".repeat(LIMITS.templateBytes) },
      "upgradeSettings.maxParallel": LIMITS.maxParallel + 1,
    };
    for (const [field, value] of Object.entries(beyond))
      assert.deepEqual(refused(edited({ ...VALID, upgradeSettings: {} }, field.split("."), value)), [field]);
  });
});
