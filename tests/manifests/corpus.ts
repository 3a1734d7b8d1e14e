/**
 * Checks the reader against files from outside the project. `COMPUTE_CLASS_CORPUS` names a folder with valid
 * `manifests/`, `templated/` ones, and Google's definition as `crd.yaml`.
 */
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { z } from "zod";
import { shapes } from "../../sdk/clouds/google/catalogue.js";
import { inspectFile } from "../../sdk/manifests/inspect.js";
import { type LoadedClass, loadComputeClasses, readClassManifests } from "../../sdk/manifests/load.js";
import { gkeClassSpec } from "../../sdk/spec/gke-class/index.js";
import { ClassScene } from "../support/class-scene.js";
import { A } from "../support/scene.js";
import { saved } from "./files.js";

const corpus = process.env.COMPUTE_CLASS_CORPUS ?? assert.fail("Set COMPUTE_CLASS_CORPUS to a folder");
const filesIn = (folder: string) =>
  readdirSync(join(corpus, folder)).map((name) => ({ name, file: join(corpus, folder, name) }));

type JsonSchema = z.core.JSONSchema.JSONSchema;

/** What both schemas can say of each field, by its path. */
function factsOf(schema: JsonSchema, path = "spec", required = false): [string, object][] {
  const values = schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);
  const range = schema.format === "int32" ? 2 ** 31 : Number.MAX_SAFE_INTEGER + 1;
  // A list of values or a pattern may imply a bound that the other schema spells out.
  const implied = values ?? schema.pattern;
  const facts = {
    type: schema.type === "number" ? "integer" : schema.type,
    required: required && schema.default === undefined,
    values: values?.toSorted(),
    min: implied ? undefined : (schema.minimum ?? (schema.minLength || schema.minItems || undefined)),
    max: implied ? undefined : (schema.maximum ?? schema.maxLength ?? schema.maxItems),
  };
  if (facts.type === "integer" && !values) {
    facts.min ??= Math.max(-range, Number.MIN_SAFE_INTEGER);
    facts.max ??= range - 1;
  }
  const children = Object.entries(schema.properties ?? {}).flatMap(([name, child]) =>
    factsOf(child as JsonSchema, `${path}.${name}`, schema.required?.includes(name)),
  );
  return [[path, facts], ...children, ...(schema.items ? factsOf(schema.items as JsonSchema, `${path}[]`) : [])];
}

describe("the schema of a GKE ComputeClass", () => {
  const crd = parse(readFileSync(join(corpus, "crd.yaml"), "utf8"));
  const theirs = new Map(factsOf(crd.spec.versions[0].schema.openAPIV3Schema.properties.spec));
  const ours = new Map(factsOf(z.toJSONSchema(gkeClassSpec, { io: "input" })));

  it("has exactly the fields of Google's definition", () => {
    assert.deepEqual([...ours.keys()].sort(), [...theirs.keys()].sort());
  });

  it("gives them the same types, choices and bounds", () => {
    // Google's definition bounds these two in CEL rules.
    const comparable = (all: typeof ours) =>
      Object.fromEntries([...all].filter(([path]) => !/(gpuDirect|acceleratorNetworkProfile)$/.test(path)));
    assert.deepEqual(comparable(ours), comparable(theirs));
  });
});

describe("the public classes", () => {
  const HONOURS = "acceleratorNetworkProfile dra gpu imageStreaming nodeSystemConfig".split(" ");

  const TPU_HOST = { machineType: "ct6e-standard-4t", vcpus: 180, memoryGb: 720, arch: "amd64" } as const;

  /** Gives the class a pod and, where its rules name pools, those pools. */
  async function run(input: LoadedClass) {
    const rules = [...(input.priorities ?? []), input.priorityDefaults];
    const zones = rules.flatMap((rule) => rule?.location?.zones ?? []);
    const nodeLocations = zones.length
      ? [...new Set(zones)].filter((it) => it.startsWith(zones[0]!.slice(0, -2)))
      : [A];
    const batch = new ClassScene(
      { ...input, nodeLocations, nodePoolAutoCreation: { enabled: true }, limits: { cores: 10_000 } },
      { honours: HONOURS, shapes: [...shapes, TPU_HOST] },
    );
    for (const pool of input.priorities?.flatMap((rule) => rule.nodepools ?? []) ?? [])
      await batch.tie(pool, "n2-standard-4", { nodeLocations });
    for (const { name } of input.priorities?.flatMap((rule) => rule.reservations?.specific ?? []) ?? [])
      for (const zone of nodeLocations) batch.sim.cloud.reserve({ name, zone, machineType: "n2-standard-4", count: 0 });
    await batch.serve("app", 1, 100, { placement: { tolerations: [{ operator: "Exists" }] } });
    const given = Object.keys(batch.sim.cloud.machines[0]?.request?.template.features ?? {});
    assert.equal(given.includes("imageStreaming"), Boolean(input.nodePoolConfig?.imageStreaming?.enabled));
  }

  it("give a pod its node, at least 28 of them, on a driver that honours what they leave to it", async () => {
    const classes = filesIn("manifests").flatMap(({ file }) =>
      inspectFile(file).classes.some(({ unsupported }) => unsupported.length) ? [] : loadComputeClasses(file),
    );
    const failures: string[] = [];
    for (const input of classes)
      await run(input).catch((error) => failures.push(`${input.name}: ${error.message.slice(0, 300)}`));
    assert.deepEqual(failures, []);
    assert.ok(classes.length >= 28, `only ${classes.length}`);
  });
});

describe("a public manifest", () => {
  for (const { name, file } of filesIn("manifests")) {
    it(`is valid, and loads or names what only GKE supports: ${name}`, () => {
      const manifests = readClassManifests(file);
      const respelt = `\uFEFF# A comment\n${readFileSync(file, "utf8")}`.replace(/\r?\n/g, "\r\n");
      assert.deepEqual(readClassManifests(saved(respelt)), manifests);
      if (inspectFile(file).classes.some(({ unsupported }) => unsupported.length))
        assert.throws(() => loadComputeClasses(file), /:\d+: spec\S+ is valid for GKE, but not supported here/);
      else assert.equal(loadComputeClasses(file).length, manifests.length);
    });
  }

  for (const { name, file } of filesIn("templated")) {
    it(`is refused with the name of its placeholder: ${name}`, () => {
      assert.throws(() => readClassManifests(file), /:\d+: .*has the placeholder \S+/);
    });
  }
});
