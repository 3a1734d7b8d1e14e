// The lint rules that keep the code as docs/architecture.md describes it.
import { dirname, join, relative, resolve, sep } from "node:path";

const ROOT = join(import.meta.dirname, "../..");
const CORE = ["sdk/spec/", "sdk/engine/", "sdk/runtime/"];
const GOOGLE_CATALOGUE = "sdk/clouds/google/catalogue";

/** What each folder may import besides itself. The first entry that holds a file applies to it. */
const LAYERS = {
  "sdk/spec/": [],
  "sdk/engine/": ["sdk/spec/"],
  "sdk/manifests/": ["sdk/spec/"],
  "sdk/runtime/": CORE,
  "sdk/kubernetes/": [...CORE, GOOGLE_CATALOGUE],
  "sdk/clouds/": CORE,
  "sdk/simulator/": [...CORE, GOOGLE_CATALOGUE],
  "sdk/": [],
  "components/": ["sdk/"],
  "policies/": ["sdk/"],
};

const FORBIDDEN = [
  { from: "sdk/engine/", to: "sdk/spec/google-names", why: "The engine knows no cloud, and asks the catalogue." },
  { from: "sdk/sandbox/", to: "sdk/spec/allocatable", why: "The emulation must not share the engine's estimate." },
  { from: "tests/invariants/", to: "sdk/engine/", why: "The invariants must not share the engine's judgements." },
];

/** By file of the engine: the fields of the record that it alone writes. */
const WRITERS = {
  "rollout/state.ts": ["phase", "target", "rollout", "halt", "rolledBack", "urgent"],
  "rollout/commands.ts": ["command", "attempt", "refused"],
  "provisioning/desired-size.ts": ["sizes"],
  "provisioning/launch.ts": ["launches", "tokens"],
  "provisioning/unavailable-offerings.ts": ["backoffs", "joinFailures"],
  "provisioning/scale-requests.ts": ["demand"],
  "termination/state.ts": ["retirements", "attendedAt", "lostAt"],
  "disruption/recycle.ts": ["recycling"],
  "nodes/metadata.ts": ["registered"],
  "reconcile.ts": ["workloads"],
};

const pathOf = (file) => relative(ROOT, file).replaceAll(sep, "/");

/** Resolves each path, which patterns on the import's text cannot do, and covers `import()` too. */
const importsPointOneWay = {
  create({ filename, report }) {
    const file = pathOf(filename);
    const layer = Object.keys(LAYERS).find((folder) => file.startsWith(folder));
    const allowed = layer ? [...new Set([layer, ...LAYERS[layer]])] : [""];
    return {
      "ImportDeclaration, ImportExpression, ExportAllDeclaration, ExportNamedDeclaration, TSImportType"({ source }) {
        if (typeof source?.value !== "string" || !source.value.startsWith(".")) return;
        const imported = pathOf(resolve(dirname(filename), source.value));
        const forbidden = FORBIDDEN.find(({ from, to }) => file.startsWith(from) && imported.startsWith(to));
        if (forbidden) report({ node: source, message: forbidden.why });
        else if (!allowed.some((start) => imported.startsWith(start)))
          report({ node: source, message: `${layer} may import only from ${allowed.join(", ")}.` });
      },
    };
  },
};

const oneWriter = {
  create({ filename, report, sourceCode }) {
    const file = relative(join(ROOT, "sdk/engine"), filename).replaceAll(sep, "/");
    return {
      AssignmentExpression({ left }) {
        // A class has a record of its own, and a new pool's is filled in before any stage sees it.
        if (file.startsWith("autoscaler/") || file === "context.ts") return;
        const field = /\brecord\.(\w+)(\[.*\])?$/.exec(sourceCode.getText(left))?.[1];
        if (!field || WRITERS[file]?.includes(field)) return;
        const writer = Object.keys(WRITERS).find((it) => WRITERS[it].includes(field));
        report({ node: left, message: `Only ${writer ?? "one file, listed in WRITERS,"} writes record.${field}.` });
      },
      "ImportSpecifier[imported.name='startTermination']"(node) {
        if (file !== "disruption/budget.ts")
          report({ node, message: "Only disruption/budget.ts starts a termination." });
      },
    };
  },
};

export const architecture = { rules: { "imports-point-one-way": importsPointOneWay, "one-writer": oneWriter } };
