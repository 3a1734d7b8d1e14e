/** Writes docs/reference.md, and what `kubectl explain` shows, from the doc comments. Run it with `npm run reference`. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { format } from "prettier";
import ts from "typescript";
import { GKE_ACCELERATOR_FIELDS, GKE_NODE_FIELDS } from "../../sdk/spec/gke-fields.js";
import { CHECKOUT } from "../support/environment.js";
import { gkeFieldsSource } from "./gke-fields.js";

const REFERENCE = join(CHECKOUT, "docs/reference.md");
const DESCRIPTIONS = join(CHECKOUT, "sdk/kubernetes/descriptions.json");
const GKE_FIELDS = join(CHECKOUT, "sdk/spec/gke-fields.ts");

const isPassedOn = (prefix: string, name: string) =>
  prefix.startsWith("nodeConfig.") && name in (prefix === "nodeConfig." ? GKE_NODE_FIELDS : GKE_ACCELERATOR_FIELDS);

/** Google documents the fields of these, which only a driver reads. */
const AS_ON_GKE = /^(nodeSystemConfig|gpuSharing|secondaryBootDisks|dra|gvnic|imageStreaming|taintConfig)$/;

const RESOURCES = [
  { name: "NodePool", file: "sdk/spec/pool.ts", input: "PoolInput", source: "sdk/resources/node-pool.ts" },
  {
    name: "ComputeClass",
    file: "sdk/spec/compute-class.ts",
    input: "ClassInput",
    source: "sdk/resources/compute-class.ts",
  },
];

const CUSTOM_RESOURCES = {
  pools: {
    about: "A pool of pulumi-nodepools. Pulumi and the `nodepools` command write its spec.",
    spec: ["sdk/spec/stored.ts", "StoredSpec"],
    status: ["sdk/runtime/pool/resource.ts", "PoolStatus"],
  },
  classes: {
    about: "A compute class of pulumi-nodepools. Pulumi writes its spec.",
    spec: ["sdk/spec/compute-class.ts", "StoredClass"],
    status: ["sdk/runtime/class/resource.ts", "ClassStatus"],
  },
} as const;

/** By file: what it should hold. */
export async function generated(): Promise<Record<string, string>> {
  const files = [
    ...RESOURCES.flatMap(({ file, source }) => [file, source]),
    ...Object.values(CUSTOM_RESOURCES).map(({ status: [file] }) => file),
  ].map((file) => join(CHECKOUT, file));
  const program = ts.createProgram(files, {
    strict: true,
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ESNext,
    types: [],
  });
  const checker = program.getTypeChecker();

  function exported(file: string, name: string) {
    const module = checker.getSymbolAtLocation(program.getSourceFile(join(CHECKOUT, file))!)!;
    return checker.getDeclaredTypeOfSymbol(checker.getExportsOfModule(module).find((it) => it.name === name)!);
  }
  const docOf = (symbol: ts.Symbol) =>
    ts.displayPartsToString(symbol.getDocumentationComment(checker)).replace(/\s+/g, " ");
  const variantsOf = (type: ts.Type) => (type.isUnion() ? type.types : [type]);

  const signatureOf = (type: ts.Type) =>
    checker
      .getPropertiesOfType(type)
      .map(
        (it) =>
          `${it.name} ${checker.typeToString(checker.getTypeOfSymbol(it), undefined, ts.TypeFormatFlags.NoTruncation)} ${docOf(it)}`,
      )
      .join();
  /** By an object's signature: where its fields were first listed. */
  const listed = new Map<string, string>();

  function rows(parent: ts.Type, prefix: string): string[] {
    return checker.getPropertiesOfType(parent).flatMap((field) => {
      if (isPassedOn(prefix, field.name) || field.name === "dependsOnPools") return [];
      const whole = checker.getNonNullableType(checker.getTypeOfSymbol(field));
      const list = checker.isArrayType(whole);
      const type = list ? checker.getTypeArguments(whole as ts.TypeReference)[0]! : whole;
      const objects = variantsOf(type).filter((it) => it.flags & ts.TypeFlags.Object && it.getProperties().length);
      const text = checker.typeToString(type, undefined, ts.TypeFormatFlags.NoTruncation);
      const shown = objects.length
        ? "object"
        : text.includes("${number}")
          ? "duration"
          : text.startsWith("Record")
            ? "map"
            : text;
      const path = `${prefix}${field.name}${list ? "[]" : ""}`;
      const required = field.flags & ts.SymbolFlags.Optional || path === "name" ? "" : ", required";
      const rowWith = (meaning: string) => `| \`${path}\` | ${shown.replaceAll(" | ", ", ")}${required} | ${meaning} |`;
      const doc = docOf(field).replaceAll("|", "\\|");
      const isFlat = AS_ON_GKE.test(field.name) || !objects.length;
      const key = isFlat ? "" : objects.map(signatureOf).join();
      const first = listed.get(key);
      if (isFlat || first) return [rowWith(first ? `${doc} Its fields are those of ${first}.` : doc)];
      const fields = [...new Set(objects.flatMap((it) => rows(it, `${path}.`)))];
      if (fields.length > 1) listed.set(key, `\`${path}\``);
      return [rowWith(doc), ...fields];
    });
  }

  function described(parent: ts.Type, prefix: string): [string, string][] {
    return checker.getPropertiesOfType(parent).flatMap((field) => {
      const whole = checker.getNonNullableType(checker.getTypeOfSymbol(field));
      const type = checker.isArrayType(whole) ? checker.getTypeArguments(whole as ts.TypeReference)[0]! : whole;
      const path = `${prefix}.${field.name}`;
      const isOpen = type.flags & ts.TypeFlags.Object && path !== "status.record" && path !== "spec.origin";
      const own: [string, string][] = docOf(field) ? [[path, docOf(field)]] : [];
      return [...own, ...(isOpen ? described(type, path) : [])];
    });
  }
  const descriptions = Object.entries(CUSTOM_RESOURCES).map(([name, { about, spec, status }]) => {
    const fields = [
      ...described(exported(spec[0], spec[1]), "spec"),
      ...described(exported(status[0], status[1]), "status"),
    ];
    return [name, { "": about, ...Object.fromEntries(fields) }];
  });

  const sections = RESOURCES.map(({ name, file, input, source }) => {
    const outputs = checker
      .getPropertiesOfType(exported(source, name))
      .filter(
        (field) =>
          field.declarations?.[0]?.getSourceFile().fileName.includes("/sdk/resources/") &&
          docOf(field) &&
          field.flags & ts.SymbolFlags.Property,
      )
      .map((field) => `| \`${field.name}\` | ${docOf(field)} |`);
    return [
      `## ${name}\n\n| Input | Type | Meaning |\n|-|-|-|`,
      ...rows(exported(file, input), ""),
      "\n| Output | Meaning |\n|-|-|",
      ...outputs,
    ].join("\n");
  });
  const intro = `# Reference

Generated from the schemas by \`npm run reference\`. A duration is a number and one unit: \`"3600s"\`, \`"90m"\`, \`"1.5h"\`,
\`"3d"\`. A required field inside an optional object is required only with that object. Fields that a class shares with a pool are
listed once, under the pool. \`nodeConfig\` also takes
[the other fields of Google's own](clouds.md#googles-own-fields).`;
  return {
    [REFERENCE]: await format([intro, ...sections].join("\n\n"), { parser: "markdown" }),
    [GKE_FIELDS]: await format(gkeFieldsSource(), { parser: "typescript", printWidth: 120 }),
    [DESCRIPTIONS]: `${JSON.stringify(Object.fromEntries(descriptions), undefined, 2)}\n`,
  };
}

if (process.argv[1] === import.meta.filename)
  for (const [file, text] of Object.entries(await generated())) writeFileSync(file, text);
