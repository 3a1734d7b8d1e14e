/** From a file's text to plain data that remembers its lines. */
import {
  Composer,
  type Document,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  Schema,
} from "yaml";
import { messageOf } from "../spec/errors.js";
import { LIMITS } from "../spec/limits.js";
import { type FileProblem, placeholderIn, unfilled } from "./problems.js";

export type Path = readonly PropertyKey[];
type Fault = Pick<FileProblem, "line" | "message">;

export interface Parsed {
  value: unknown;
  /** The line of the field, or of its nearest parent that exists. */
  lineOf(path: Path): number;
}

/** kubectl reads `yes` and `010` as YAML 1.1 does, but not dates, and not `e2` as a number. */
const KUBECTL_TAGS = new Schema({ schema: "yaml-1.1" }).tags.filter(
  ({ tag, format }) => /:(bool|int)$/.test(tag) && format !== "TIME",
);
const OPTIONS: ConstructorParameters<typeof Composer>[0] = {
  schema: "core",
  customTags: (tags) => [...KUBECTL_TAGS, ...tags],
  resolveKnownTags: false,
  merge: true,
  // The library's check takes quadratic time.
  uniqueKeys: false,
  logLevel: "silent",
};

const MAX = LIMITS.manifest;
const TOO_DEEP = `nests more than ${MAX.depth} levels deep`;

/** Ends the reading of a file. */
class PastLimit extends Error {
  constructor(
    message: string,
    readonly offset: number,
  ) {
    super(message);
  }
}

/** Stops at the first token that is past a limit, before anything is built from it. */
function* tokensOf(text: string, lines: LineCounter) {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let [tokens, errors] = [0, 0];
  for (const lexeme of new Lexer().lex(text)) {
    if (++tokens > MAX.tokens) throw new PastLimit(`has more than ${MAX.tokens} YAML tokens: split it`, parser.offset);
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === "error" && ++errors > MAX.problemsShown) return;
    }
    // The stack also holds the document and the current scalar.
    if (parser.stack.length > MAX.depth + 2) throw new PastLimit(TOO_DEEP, parser.offset);
  }
  yield* parser.end();
}

const offsetOf = (node: unknown) => (isNode(node) ? (node.range?.[0] ?? 0) : 0);
const isMergeKey = (key: unknown) => isScalar(key) && typeof key.value === "symbol";

/** Walks a document as it will be once its aliases are expanded, and charges that to the file's totals. */
function survey(document: Document, used: Record<"aliases" | "values" | "characters", number>) {
  const errors = document.errors.map(({ pos, message }) => ({ offset: pos[0], message }));
  const anchors = new Map<string, Node>();
  const targets = new Map<unknown, Node | undefined>();

  function charge(what: keyof typeof used, amount: number, node: Node) {
    if ((used[what] += amount) <= MAX[what]) return;
    const counting = what === "aliases" ? "" : ", counting what aliases repeat";
    throw new PastLimit(`has more than ${MAX[what]} ${what}${counting}`, offsetOf(node));
  }

  function walk(node: unknown, depth: number, repeated: boolean) {
    if (!isNode(node)) return;
    const refuse = (at: unknown, message: string) => repeated || errors.push({ offset: offsetOf(at), message });
    if (isAlias(node)) {
      if (!targets.has(node)) {
        charge("aliases", 1, node);
        targets.set(node, anchors.get(node.source));
        if (!targets.get(node)) refuse(node, `The alias *${node.source} has no anchor before it in this document`);
      }
      return walk(targets.get(node), depth, true);
    }
    charge("values", 1, node);
    if (node.anchor && !repeated) anchors.set(node.anchor, node);
    if (isScalar(node)) return charge("characters", node.source?.length ?? 0, node);
    if (depth > MAX.depth) throw new PastLimit(TOO_DEEP, offsetOf(node));
    if (node.items.length > MAX.entries)
      throw new PastLimit(`has a list or map of more than ${MAX.entries} entries`, offsetOf(node));
    if (isSeq(node)) return node.items.forEach((item) => walk(item, depth + 1, repeated));
    const names = new Set<string>();
    for (const { key, value } of node.items) {
      if (isCollection(key)) refuse(key, "A key must be text");
      if (isScalar(key) && !isMergeKey(key)) {
        const name = String(key.value);
        if (names.has(name)) refuse(key, `The key ${name} is repeated: remove one, or put --- between documents`);
        names.add(name);
      }
      walk(key, depth + 1, repeated);
      walk(value, depth + 1, repeated);
    }
  }

  walk(document.contents, 1, false);
  return { errors, resolve: (node: unknown) => targets.get(node) ?? node };
}

/** Follows aliases and merge keys to where a field is written. */
function locate(root: unknown, path: Path, resolve: (node: unknown) => unknown) {
  function child(node: unknown, name: PropertyKey): { key: unknown; value: unknown } | undefined {
    if (isSeq(node)) return typeof name === "number" ? { key: node.items[name], value: node.items[name] } : undefined;
    if (!isMap(node)) return undefined;
    let found = node.items.find(({ key }) => isScalar(key) && String(key.value) === name) as ReturnType<typeof child>;
    for (const { value } of found ? [] : node.items.filter(({ key }) => isMergeKey(key))) {
      const merged = resolve(value);
      for (const source of isSeq(merged) ? merged.items : [merged]) found ??= child(resolve(source), name);
    }
    return found;
  }
  let at = { key: root, value: root };
  for (const name of path) {
    const next = child(resolve(at.value), name);
    if (!next?.key) break;
    at = next;
  }
  return offsetOf(at.key);
}

/** A template's syntax errors are noise, so its placeholders are named in their place. */
function explain(errors: Fault[], lines: string[], first: number): Fault[] {
  const faulty = new Set(errors.map(({ line }) => line));
  const placeholders = lines.flatMap((text, index) => {
    const found = placeholderIn(text.replace(/(^|\s)#.*/s, ""));
    // A shell script in a Pod has `$NAME` too, which breaks nothing.
    const isCause = found && (found.startsWith("{") || faulty.has(first + index));
    return isCause ? { line: first + index, message: unfilled(found) } : [];
  });
  return placeholders.length ? placeholders : errors;
}

export function parseDocuments(text: string): { documents: Parsed[]; faults: Fault[] } {
  const counter = new LineCounter();
  const lineAt = (offset: number) => counter.linePos(offset).line;
  const lines = text.split("\n");
  const used = { aliases: 0, values: 0, characters: 0 };
  const documents: Parsed[] = [];
  const faults: Fault[][] = [];
  try {
    for (const document of new Composer(OPTIONS).compose(tokensOf(text, counter), true, text.length)) {
      const { errors, resolve } = survey(document, used);
      const [start, , end] = document.range;
      try {
        const lineOf = (path: Path) => lineAt(locate(document.contents, path, resolve));
        if (!errors.length) documents.push({ value: document.toJS({ maxAliasCount: -1 }), lineOf });
      } catch (error) {
        errors.push({ offset: start, message: messageOf(error) });
      }
      if (!errors.length) continue;
      const firstOnEachLine = new Map(errors.reverse().map(({ offset, message }) => [lineAt(offset), message]));
      const found = [...firstOnEachLine].map(([line, message]) => ({ line, message: `is not valid YAML. ${message}` }));
      const last = errors.reduce((most, { offset }) => Math.max(most, offset), end - 1);
      faults.push(explain(found, lines.slice(lineAt(start) - 1, lineAt(last)), lineAt(start)));
    }
  } catch (error) {
    if (!(error instanceof PastLimit)) throw error;
    return { documents: [], faults: [{ line: lineAt(error.offset), message: error.message }] };
  }
  return { documents, faults: faults.flat() };
}
