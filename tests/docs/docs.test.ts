import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import ts from "typescript";
import { CHECKOUT } from "../support/environment.js";
import { generated } from "./reference.js";

const pages = [".", "docs", "examples", "tests/real"]
  .flatMap((folder) => readdirSync(join(CHECKOUT, folder)).map((file) => join(CHECKOUT, folder, file)))
  .filter((path) => path.endsWith(".md"))
  .map((path) => ({ path, text: readFileSync(path, "utf8") }));

describe("the manual", () => {
  it("has only TypeScript that type-checks against the built package", () => {
    const blocks = new Map<string, string>(
      pages.flatMap(({ path, text }) =>
        [...text.matchAll(/^```ts\n(.*?)^```/gms)].map(
          ([, code = ""], index) => [`${path}.${index}.ts`, code] as const,
        ),
      ),
    );
    const options: ts.CompilerOptions = {
      strict: true,
      skipLibCheck: true,
      module: ts.ModuleKind.NodeNext,
      target: ts.ScriptTarget.ES2023,
      types: [],
    };
    const host = ts.createCompilerHost(options);
    host.readFile = (path) => blocks.get(path) ?? ts.sys.readFile(path);
    const errors = ts.getPreEmitDiagnostics(ts.createProgram([...blocks.keys()], options, host));
    assert.ok(blocks.size > 0);
    assert.equal(ts.formatDiagnostics(errors, host), "");
  });

  it("links only to files and headings that exist", () => {
    const anchorsIn = (file: string) =>
      (readFileSync(file, "utf8").match(/(?<=^#+ ).*/gm) ?? []).map((heading) =>
        heading
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-"),
      );
    const broken = pages.flatMap(({ path, text }) =>
      [...text.matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)/g)].flatMap(([link, target, anchor]) => {
        const file = target ? join(dirname(path), target) : path;
        return existsSync(file) && (!anchor || anchorsIn(file).includes(anchor)) ? [] : `${path}: ${link}`;
      }),
    );
    assert.deepEqual(broken, []);
  });

  it("has the reference that the schemas give", async () => {
    for (const [file, text] of Object.entries(await generated()))
      assert.equal(readFileSync(file, "utf8"), text, "run `npm run reference`");
  });
});
