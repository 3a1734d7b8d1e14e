import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { parseAllDocuments, stringify } from "yaml";
import { loadComputeClasses, readClassManifests } from "../../sdk/manifests/load.js";
import { classSpec } from "../../sdk/spec/compute-class.js";
import { UserError } from "../../sdk/spec/errors.js";
import { LIMITS } from "../../sdk/spec/limits.js";
import { classWith, fixture, saved } from "./files.js";

const TEXT = readFileSync(fixture("classes.yaml"), "utf8");
const OBJECTS: unknown[] = parseAllDocuments(TEXT, { merge: true }).map((it) => it.toJS());
const CLASSES = [
  {
    name: "batch",
    priorities: ["n2", "e2"].map((machineFamily) => ({ machineFamily, minCores: 16, spot: true })),
    nodePoolAutoCreation: { enabled: true },
    whenUnsatisfiable: "DoNotScaleUp",
  },
  { name: "web", priorities: [{ nodepools: ["web-a", "web-b"] }], whenUnsatisfiable: "ScaleUpAnyway" },
];

const load = (content: string | Buffer) => loadComputeClasses(saved(content));

/** The error's lines, each from after the file's name. */
function refusal(content: string | Buffer) {
  const file = saved(content);
  try {
    loadComputeClasses(file);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return error.message.replaceAll(`  ${file}`, "").split("\n").slice(1);
  }
  return assert.fail("The file was accepted");
}

describe("loading compute classes", () => {
  const list = { apiVersion: "v1", kind: "List", items: OBJECTS };
  for (const [form, content] of Object.entries({
    "several documents, with other kinds and merge keys": TEXT,
    "CRLF and a byte-order mark": `\uFEFF${TEXT.replaceAll("\n", "\r\n")}`,
    "UTF-16, as PowerShell saves it": Buffer.from(`\uFEFF${TEXT}`, "utf16le"),
    "empty documents": `---\n---\n${TEXT}---\n# end\n`,
    "yes for true, as kubectl does": TEXT.replaceAll("true", "yes"),
    "an empty field as an absent one": `${TEXT}  activeMigration:\n`,
    "a kubectl list": stringify(list),
    "JSON indented with tabs": JSON.stringify(list, null, "\t"),
    "a JSON array": JSON.stringify(OBJECTS),
  })) {
    it(`reads ${form}`, () => assert.deepEqual(load(content), CLASSES));
  }

  it("passes over what the API server adds", () => {
    const text = classWith("priorities: []", "a, uid: b, creationTimestamp: 2026-01-01T00:00:00Z");
    assert.equal(load(`${text}status: { conditions: [] }`)[0]?.name, "a");
  });

  it("gives every fault at once, with its line and field", () => {
    const first = classWith("priorities:\n  - machineType: n2-standard-4\n    minCores: 2\n  - spto: true");
    assert.deepEqual(refusal(`${first}---\n${classWith("whenUnsatisfiable: Never", "b")}---\na: 1\na: 2`), [
      ":7: spec.priorities[0].minCores cannot go with machineType: remove one of them (given: 2)",
      ":8: spec.priorities[1].spto is not a known field: check its spelling",
      ":8: spec.priorities[1] must set at least one field, such as machineFamily",
      ':14: spec.whenUnsatisfiable must be one of "ScaleUpAnyway", "DoNotScaleUp" (given: "Never")',
      ":17: is not valid YAML. The key a is repeated: remove one, or put --- between documents",
    ]);
  });

  it("points at the line where a merged field is written", () => {
    const lines = refusal(TEXT.replace("minCores: 16", "minCores: -1")).map((it) => it.split(" must")[0]);
    assert.deepEqual(lines, [":10: spec.priorities[0].minCores", ":10: spec.priorities[1].minCores"]);
  });

  it("names each field that only GKE supports", () => {
    assert.deepEqual(refusal(readFileSync(fixture("gke-only.yaml"))), [
      ":9: spec.priorities[0].tpu is valid for GKE, but not supported here",
    ]);
  });

  it("gives the untouched manifests of classes that only GKE can run", () => {
    const file = fixture("gke-only.yaml");
    assert.deepEqual(readClassManifests(file), [parseAllDocuments(readFileSync(file, "utf8"))[0]?.toJS()]);
  });

  for (const placeholder of ["${FAMILY}", "$FAMILY", "<FAMILY>", "{family}", "{{ .Values.family }}"]) {
    it(`names the placeholder ${placeholder}`, () => {
      const [line = "", ...others] = refusal(classWith(`priorities:\n  - machineFamily: ${placeholder}`));
      assert.ok(line.startsWith(":6: ") && line.includes(`has the placeholder ${placeholder}:`), line);
      assert.deepEqual(others, []);
    });
  }

  it("names a template's directives rather than the syntax errors that they cause", () => {
    const lines = refusal(`{{- if .Values.on }}\n${classWith("priorities: []")}{{- end }}\n`);
    assert.ok(
      lines.every((it) => it.includes("has the placeholder {{- ")),
      lines.join("\n"),
    );
  });

  it("takes a description as it is", () => {
    assert.equal(load(classWith("description: For <team>, at $PRICE"))[0]?.description, "For <team>, at $PRICE");
  });

  const max = LIMITS.manifest;
  const doubling = (form: (alias: string) => string) =>
    Array.from({ length: 25 }, (_, n) => `k${n}: &k${n} ${n ? form(`*k${n - 1}`) : "{ a: 1 }"}`).join("\n");
  for (const [what, content, message] of [
    ["a file with no class", "kind: Pod", /has no ComputeClass/],
    ["a misspelt kind", TEXT.replace("ComputeClass", "ComputeClas"), /:3: kind must be "ComputeClass"/],
    ["another API version", TEXT.replace("com/v1", "com/v2"), /:2: apiVersion must be "cloud.google.com\/v1"/],
    ["two classes of one name", TEXT.replace("name: web", "name: batch"), /:26: metadata.name repeats that of line 2/],
    ["an alias with no anchor", "a: *b", /:1: .*\*b has no anchor/],
    ["a binary file", Buffer.alloc(8), /is not text/],
    ["a file that is too large", "#".repeat(max.bytes + 1), /is larger than/],
    ["deep nesting", "[".repeat(max.bytes), /nests more than/],
    ["an alias to its own parent", "a: &a [*a]", /nests more than/],
    ["too many aliases", `a: &a 1\nb: [${"*a,".repeat(max.aliases + 1)}]`, /more than \d+ aliases/],
    ["aliases that multiply", doubling((it) => `[${it}, ${it}]`), /more than \d+ values/],
    ["merge keys that multiply", doubling((it) => `{ <<: [${it}, ${it}] }`), /more than \d+ values/],
    ["a long text repeated", `a: &a ${"x".repeat(1e5)}\nb: [${"*a,".repeat(100)}]`, /more than \d+ characters/],
    ["too many tokens", "\n".repeat(max.tokens + 1), /more than \d+ YAML tokens/],
    ["a flood of syntax errors", "]".repeat(max.bytes), /:1: is not valid YAML/],
    ["a list that is too long", `[${"1,".repeat(max.entries + 1)}]`, /more than \d+ entries/],
    [
      "a class that is too large",
      classWith(`a: &a [${"1,".repeat(1000)}]\nb: [${"*a,".repeat(30)}]`),
      /more than \d+ fields/,
    ],
    ["too many classes", `${classWith("{}")}---\n`.repeat(max.classes + 1), /has \d+ classes/],
    ["too many rules", classWith(`priorities: [${"{ spot: true },".repeat(LIMITS.rules + 1)}]`), /has \d+ rules/],
  ] as const) {
    it(`refuses ${what}`, () => assert.match(refusal(content).join("\n"), message));
  }

  it("gives classes or a message for the user, whatever is in the file", async () => {
    const piece = fc.oneof(
      fc.constantFrom(..."\n\t:-[]{}&*!|>#%?'\"", "", "*large", "<<: ", "---\n", "null", "!!set ", "__proto__", ".nan"),
      fc.string({ unit: "binary", maxLength: 4 }),
    );
    const edited = fc
      .array(fc.tuple(fc.nat(TEXT.length), fc.nat(12), piece), { minLength: 1, maxLength: 4 })
      .map((edits) => edits.reduce((text, [at, cut, put]) => text.slice(0, at) + put + text.slice(at + cut), TEXT));
    const key = fc.constantFrom(
      ...["priorities", "priorityScore", "nodepools", "machineType", "gpu", "reservations", "specific", "storage"],
      ...["autopilot", "enabled", "nodePoolConfig", "confidentialNodeType", "taints", "toString", "__proto__"],
    );
    const misshapen = fc
      .dictionary(key, fc.anything({ key, maxDepth: 4, maxKeys: 3 }), { maxKeys: 3 })
      .map((spec) => classWith(JSON.stringify(spec)));
    const property = fc.property(fc.oneof(edited, misshapen), (text) => {
      try {
        for (const { name: _name, ...spec } of load(text)) classSpec.parse(spec);
      } catch (error) {
        if (!(error instanceof UserError)) throw error;
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 2000 });
  });
});
