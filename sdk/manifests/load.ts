import type { z } from "zod";
import type { classSpec } from "../spec/compute-class.js";
import { type ClassManifest, inspectFile, type Inspection } from "./inspect.js";
import { type FileProblem, refuseAny } from "./problems.js";

/** A class's name and fields, to spread into a `ComputeClass`. */
export type LoadedClass = z.input<typeof classSpec> & { name: string };

/** kubectl would let the later class overwrite the earlier, but a program cannot declare both. */
function repeatedNames(file: string, { classes }: Inspection): FileProblem[] {
  return classes.flatMap(({ name, line }, index) => {
    const earlier = name && classes.slice(0, index).find((it) => it.name === name);
    return earlier ? { file, line, field: "metadata.name", message: `repeats that of line ${earlier.line}` } : [];
  });
}

function validClasses(path: string, { forEngine }: { forEngine: boolean }) {
  const inspection = inspectFile(path);
  refuseAny(`Cannot load the compute classes of ${path}`, [
    ...inspection.problems,
    ...inspection.classes.flatMap(({ invalid, unsupported }) => invalid.concat(forEngine ? unsupported : [])),
    ...repeatedNames(path, inspection),
  ]);
  return inspection.classes.flatMap(({ valid }) => valid ?? []);
}

/** The file's classes with nothing added or dropped. Throws unless all are valid for GKE. */
export const readClassManifests = (path: string): ClassManifest[] =>
  validClasses(path, { forEngine: false }).map(({ manifest }) => manifest);

export const loadComputeClasses = (path: string): LoadedClass[] =>
  validClasses(path, { forEngine: true }).map(
    ({ manifest, spec }) => ({ name: manifest.metadata.name, ...spec }) as LoadedClass,
  );
