/** Finds the classes in a file, and judges each twice: as GKE would, and as our engine would. */
import { closeSync, openSync, readSync } from "node:fs";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { z } from "zod";
import { classSchema, classSpec } from "../spec/compute-class.js";
import { messageOf } from "../spec/errors.js";
import { featuresIn } from "../spec/features.js";
import { type GkeClassInput, gkeClassSpec } from "../spec/gke-class/index.js";
import { LIMITS } from "../spec/limits.js";
import { GROUP } from "../spec/names.js";
import { fieldOf, problemsOf, valueAt } from "../spec/parse.js";
import { type Parsed, parseDocuments, type Path } from "./documents.js";
import { type FileProblem, placeholderIn, unfilled } from "./problems.js";

export const API_VERSION = "cloud.google.com/v1";
export const KIND = "ComputeClass";
const MAX = LIMITS.manifest;

const stringMap = z.record(z.string(), z.string()).optional();
const forGke = z.strictObject({
  apiVersion: z.literal(API_VERSION),
  kind: z.literal(KIND),
  metadata: z.looseObject({
    name: z
      .string()
      .max(253)
      .regex(
        /^[a-z\d]([-a-z\d]*[a-z\d])?(\.[a-z\d]([-a-z\d]*[a-z\d])?)*$/,
        "must be lowercase letters, digits, `-` or `.`, with a letter or digit at each end",
      ),
    labels: stringMap,
    annotations: stringMap,
  }),
  spec: gkeClassSpec,
  status: z.unknown().optional(),
});
const forEngine = z.object({ metadata: z.object({ name: classSchema.shape.name }), spec: classSpec });

/** A ComputeClass as it is in the file, with its aliases expanded. */
export type ClassManifest = z.input<typeof forGke>;

export interface Verdict {
  name?: string;
  line: number;
  /** Why GKE would refuse it. */
  invalid: FileProblem[];
  /** Why our engine cannot run it. Asked only of a valid class. */
  unsupported: FileProblem[];
  /** The fields that our engine leaves to the driver. */
  needsDriver?: string[];
  /** Present when it is valid. `spec` is what GKE makes of the manifest's. */
  valid?: { manifest: ClassManifest; spec: GkeClassInput };
}

export interface Inspection {
  /** Faults that belong to no class. */
  problems: FileProblem[];
  classes: Verdict[];
}

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const within = ({ lineOf }: Parsed, prefix: Path, value: unknown): Parsed => ({
  value,
  lineOf: (path) => lineOf([...prefix, ...path]),
});

/** A near miss counts, so that a slip in `kind` or `apiVersion` is reported rather than passed over. */
function classesIn(parsed: Parsed): Parsed[] {
  const { value } = parsed;
  if (Array.isArray(value)) return value.flatMap((item, index) => classesIn(within(parsed, [index], item)));
  if (!isObject(value)) return [];
  const [kind = "", apiVersion = ""] = [value.kind, value.apiVersion].map((it) => (typeof it === "string" ? it : ""));
  if (kind.endsWith("List")) return classesIn(within(parsed, ["items"], value.items));
  if (apiVersion.startsWith(`${GROUP}/`)) return [];
  const looksLikeOne = apiVersion === API_VERSION && (!kind || (isObject(value.spec) && "priorities" in value.spec));
  return looksLikeOne || kind.toLowerCase() === KIND.toLowerCase() ? [parsed] : [];
}

/** The API server drops a field that is null. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, it]) => (it === null ? [] : [[key, withoutNulls(it)]])),
  );
}

/** What looks like a placeholder may be meant in these. */
const FREE_TEXT: unknown[] = ["description", "instanceMetadata", "args", "annotations", "managedFields", "status"];

function placeholdersOf(value: unknown, path: Path = []): { path: Path; message: string }[] {
  if (FREE_TEXT.includes(path.at(-1))) return [];
  if (Array.isArray(value)) return value.flatMap((it, index) => placeholdersOf(it, [...path, index]));
  if (isObject(value)) return Object.entries(value).flatMap(([key, it]) => placeholdersOf(it, [...path, key]));
  const found = typeof value === "string" && placeholderIn(value);
  return found ? [{ path, message: unfilled(found) }] : [];
}

/** YAML reads the placeholder `{name}` as a map with one empty key. */
function bracedName(value: unknown) {
  const [first, ...others] = isObject(value) ? Object.entries(value) : [];
  return first?.[1] === null && !others.length ? `{${first[0]}}` : undefined;
}

const fieldsIn = (value: unknown): number =>
  typeof value === "object" && value ? Object.values(value).reduce((sum: number, it) => sum + 1 + fieldsIn(it), 0) : 0;

function faultsOf(written: unknown, manifest: Partial<ClassManifest>): { path: Path; message: string }[] {
  const rules = manifest.spec?.priorities;
  if (Array.isArray(rules) && rules.length > LIMITS.rules)
    return [
      { path: ["spec", "priorities"], message: `has ${rules.length} rules, and may have at most ${LIMITS.rules}` },
    ];
  if (fieldsIn(manifest) > MAX.fieldsInClass)
    return [{ path: [], message: `has a class of more than ${MAX.fieldsInClass} fields` }];
  const placeholders = placeholdersOf(manifest);
  const unfilledFields = new Set(placeholders.map(({ path }) => fieldOf(path)));
  const others = problemsOf(forGke, manifest).flatMap(({ field, path, message, byRule, unknown }) => {
    const braced = !byRule && !unknown && bracedName(valueAt(written, path));
    return unfilledFields.has(field) ? [] : { path, message: braced ? unfilled(braced) : message };
  });
  return placeholders.concat(others);
}

function unsupportedIn(manifest: ClassManifest) {
  const problems = problemsOf(forEngine, manifest);
  // A rule of only unsupported fields also looks empty, which is no fault of its own.
  const parents = new Set(problems.flatMap(({ unknown, path }) => (unknown ? fieldOf(path.slice(0, -1)) : [])));
  return problems
    .filter(({ field }) => !parents.has(field))
    .map(({ path, message, unknown }) => ({
      path,
      message: `is valid for GKE, but not supported here${unknown ? "" : `: it ${message}`}`,
    }));
}

function judge(file: string, { value, lineOf }: Parsed): Verdict {
  const place = (path: Path, message: string) => ({ file, line: lineOf(path), field: fieldOf(path), message });
  const pruned = withoutNulls(value) as Partial<ClassManifest>;
  const name = pruned.metadata?.name;
  const invalid = faultsOf(value, pruned).map(({ path, message }) => place(path, message));
  const verdict = { name: typeof name === "string" ? name : undefined, line: lineOf([]), invalid, unsupported: [] };
  if (invalid.length) return verdict;
  const admitted = forGke.parse(pruned);
  const runnable = classSpec.safeParse(admitted.spec).data;
  return {
    ...verdict,
    needsDriver: runnable && [...new Set(featuresIn(runnable).map((feature) => feature.name))],
    valid: { manifest: value as ClassManifest, spec: admitted.spec },
    unsupported: unsupportedIn(admitted).map(({ path, message }) => place(path, message)),
  };
}

export function inspectText(file: string, text: string): Inspection {
  const { documents, faults } = parseDocuments(text.replace(/\r\n?/g, "\n"));
  const found = documents.flatMap(classesIn);
  if (found.length > MAX.classes)
    return refused(file, `has ${found.length} classes, and may have at most ${MAX.classes}`);
  if (!found.length && !faults.length) return refused(file, `has no ${KIND} of ${API_VERSION}`);
  return { problems: faults.map((it) => ({ file, ...it })), classes: found.map((it) => judge(file, it)) };
}

const refused = (file: string, message: string): Inspection => ({ problems: [{ file, message }], classes: [] });

/** A pipe has no size to ask for beforehand. */
function readUpTo(file: string, limit: number) {
  const buffer = Buffer.alloc(limit);
  const descriptor = openSync(file, "r");
  try {
    let size = 0;
    for (let read; (read = readSync(descriptor, buffer, size, limit - size, null));) size += read;
    return buffer.subarray(0, size);
  } finally {
    closeSync(descriptor);
  }
}

export function inspectFile(file: string): Inspection {
  let bytes;
  try {
    bytes = readUpTo(file, MAX.bytes + 1);
  } catch (error) {
    return refused(file, `cannot be read: ${messageOf(error)}`);
  }
  if (bytes.length > MAX.bytes) return refused(file, `is larger than ${MAX.bytes} bytes: split it`);
  // Windows PowerShell saves `kubectl get -o yaml >file` as UTF-16.
  const text = legacyHookDecode(bytes);
  return text.includes("\0") ? refused(file, "is not text: save it as UTF-8") : inspectText(file, text);
}
