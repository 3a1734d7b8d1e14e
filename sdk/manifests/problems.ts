import { UserError } from "../spec/errors.js";
import { LIMITS } from "../spec/limits.js";

export interface FileProblem {
  file: string;
  /** Absent when the fault is the whole file's. */
  line?: number;
  /** As `spec.priorities[0].spot`. */
  field?: string;
  message: string;
}

/** A file can hold characters that a terminal would obey. */
export const printable = (text: string) => text.replace(/\p{Cc}/gu, "\uFFFD");

export const placeOf = ({ file, line }: Pick<FileProblem, "file" | "line">) => (line ? `${file}:${line}` : file);

/** One indented line for each, in the file's order. */
export function listProblems(problems: FileProblem[]) {
  const shown = problems.toSorted((a, b) => (a.line ?? 0) - (b.line ?? 0)).slice(0, LIMITS.manifest.problemsShown);
  const lines = shown.map((it) => printable(`${placeOf(it)}: ${it.field ? `${it.field} ` : ""}${it.message}`));
  if (shown.length < problems.length) lines.push(`and ${problems.length - shown.length} more`);
  return lines.map((line) => `\n  ${line}`).join("");
}

export function refuseAny(heading: string, problems: FileProblem[]) {
  if (problems.length) throw new UserError(`${heading}:${listProblems(problems)}`);
}

const FORMS = [
  /\{\{[^{}\n]{1,200}\}\}|\{%[^%\n]{1,200}%\}/, // Helm, Jinja
  /\$\{[^{}\n]{1,200}\}|\$\(\w{1,200}\)|\$[A-Za-z_]\w{0,200}/, // envsubst, Terraform, Kustomize
  /<[A-Za-z][-\w .]{0,200}>/, // to be filled in by hand
];
const PLACEHOLDER = new RegExp(FORMS.map((it) => it.source).join("|"));

export const placeholderIn = (text: string) => PLACEHOLDER.exec(text)?.[0];
export const unfilled = (placeholder: string) =>
  `has the placeholder ${placeholder}: fill it in, or render the template first`;
