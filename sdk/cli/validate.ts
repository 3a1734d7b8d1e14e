/** `nodepools validate`. */
import { inspectFile, type Verdict } from "../manifests/inspect.js";
import { listProblems, placeOf, printable } from "../manifests/problems.js";

function reportOf({ name, line, invalid, unsupported, needsDriver = [] }: Verdict) {
  const validForGke = !invalid.length;
  return {
    name,
    line,
    validForGke,
    runnable: validForGke && !unsupported.length,
    needsDriver,
    problems: invalid,
    unsupported,
  };
}

function describe(
  file: string,
  { name, line, validForGke, runnable, needsDriver, ...found }: ReturnType<typeof reportOf>,
) {
  const proviso = needsDriver.length ? ` on a driver that honours ${needsDriver.join(", ")}` : "";
  const verdict = validForGke
    ? `is valid for GKE, ${runnable ? "and nodepools can" : "but nodepools cannot"} run it${proviso}`
    : "is not valid";
  const heading = printable(`${placeOf({ file, line })}: ${name ?? "the class"} ${verdict}`);
  return heading + listProblems([...found.problems, ...found.unsupported]);
}

export function validate(files: string[], options: { json?: boolean }) {
  const reports = files.map((file) => {
    const { problems, classes } = inspectFile(file);
    const valid = !problems.length && classes.every((it) => it.valid);
    return { file, valid, problems, classes: classes.map(reportOf) };
  });
  if (reports.some(({ valid }) => !valid)) process.exitCode = 1;
  if (options.json) return console.log(JSON.stringify(reports, null, 2));
  for (const { file, problems, classes } of reports) {
    if (problems.length) console.log(`${printable(file)} is not valid${listProblems(problems)}`);
    for (const report of classes) console.log(describe(file, report));
  }
}
