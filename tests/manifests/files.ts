import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { defer } from "../support/cleanup.js";

export const fixture = (name: string) => join(import.meta.dirname, "fixtures", name);

export function saved(content: string | Buffer) {
  const dir = mkdtempSync(join(tmpdir(), "nodepools-manifest-"));
  defer(() => rmSync(dir, { recursive: true }));
  writeFileSync(join(dir, "classes.yaml"), content);
  return join(dir, "classes.yaml");
}

/** `spec` starts on line 5. */
export const classWith = (spec: string, name = "batch") =>
  `apiVersion: cloud.google.com/v1\nkind: ComputeClass\nmetadata: { name: ${name} }\nspec:\n${spec.replace(/^/gm, "  ")}\n`;
