/** Writes docs/reference.md from the schemas' types and doc comments. Run it with `npm run reference`. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { format } from "prettier";
import ts from "typescript";
import { CHECKOUT } from "../support/environment.js";

export const REFERENCE = join(CHECKOUT, "docs/reference.md");

const RESOURCES = [
  { name: "NodePool", file: "sdk/spec/pool.ts", input: "PoolInput", source: "sdk/resources/node-pool.ts" },
  {
    name: "ComputeClass",
    file: "sdk/spec/compute-class.ts",
    input: "ClassInput",
    source: "sdk/resources/compute-class.ts",
  },
];

export async function reference(): Promise<string> {
  const files = RESOURCES.flatMap(({ file, source }) => [join(CHECKOUT, file), join(CHECKOUT, source)]);
  const program = ts.createProgram(files, {
    strict: true,
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2023,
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

  function rows(parent: ts.Type, prefix: string): string[] {
    return checker.getPropertiesOfType(parent).flatMap((field) => {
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
      const row = `| \`${path}\` | ${shown.replaceAll(" | ", ", ")}${required} | ${docOf(field).replaceAll("|", "\\|")} |`;
      return [row, ...new Set(objects.flatMap((it) => rows(it, `${path}.`)))];
    });
  }

  const sections = RESOURCES.map(({ name, file, input, source }) => {
    const outputs = checker
      .getPropertiesOfType(exported(source, name))
      .filter((field) => field.declarations?.[0]?.getSourceFile().fileName.includes("/sdk/resources/"))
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
\`"3d"\`. A required field inside an optional object is required only with that object.`;
  return format([intro, ...sections].join("\n\n"), { parser: "markdown" });
}

if (process.argv[1] === import.meta.filename) writeFileSync(REFERENCE, await reference());
