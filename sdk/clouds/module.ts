/** Loads a driver that is not ours. */
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { Failure } from "../engine/model/cluster.js";
import { MachineError, type Machines, type Owner } from "../runtime/ports.js";
import type { Cloud } from "../spec/cloud.js";
import { UserError } from "../spec/errors.js";

export type DriverMachines = Omit<Machines, "headroom" | "catalogue"> & Partial<Pick<Machines, "headroom">>;

/** A driver module's default export. `config` is the pool's `cloud.config`, unchecked. */
export type Driver = (config: Record<string, unknown>, owner: Owner) => DriverMachines | Promise<DriverMachines>;

const MANDATORY = ["create", "list", "get", "delete", "shapes"] as const;

/** A stranger's message may quote its configuration, so only the kind of error is shown. */
function kindOf(error: unknown) {
  const { code, name } = (error ?? {}) as { code?: string | number; name?: string };
  return String(code ?? name ?? "an error");
}

/** By shape, as the driver may have another copy of this package. */
const failureOf = (error: unknown) => {
  const { failure } = (error ?? {}) as { failure?: Failure };
  return failure?.kind && failure.scope ? failure : undefined;
};

/** Resolves as a program in the working directory would. */
function locate(module: string) {
  try {
    return pathToFileURL(createRequire(resolve("index.js")).resolve(module)).href;
  } catch (error) {
    // A package that exports only to `import`.
    if (kindOf(error) === "ERR_PACKAGE_PATH_NOT_EXPORTED") return module;
    throw error;
  }
}

async function start(module: string, ...args: Parameters<Driver>) {
  const loaded = (await import(locate(module))) as { default?: Driver & { default?: Driver } };
  // TypeScript's CommonJS output nests the default export.
  const driver = loaded.default?.default ?? loaded.default;
  return typeof driver === "function" ? driver(...args) : undefined;
}

/**
 * The module's name may come from a Secret in the cluster. Whoever can write that must not get to run code with the
 * runner's credentials, so nothing is even resolved unless the runner's operator has named it in `allowed`.
 */
export async function loadModule(
  { module, config = {} }: Extract<Cloud, { kind: "module" }>,
  owner: Owner,
  allowed: readonly string[],
): Promise<Machines> {
  const title = `driver ${JSON.stringify(module)}`;
  if (!module || !allowed.includes(module)) {
    throw new UserError(
      `${owner.pool} needs the ${title}, which this runner has not been told to load. ` +
        "If you trust it, give it to `nodepools` with --driver or in NODEPOOLS_DRIVERS",
    );
  }
  const machines = await start(module, config, owner).catch((error: unknown) => {
    const why = failureOf(error)?.message ?? kindOf(error);
    throw new UserError(`The ${title} cannot be loaded from ${process.cwd()}: ${why}`);
  });
  const missing = MANDATORY.filter((method) => typeof machines?.[method] !== "function");
  if (!machines || missing.length)
    throw new UserError(`The ${title} must export by default a function whose result has ${missing.join(", ")}`);

  async function typed<T>(call: () => T): Promise<Awaited<T>> {
    try {
      return await call();
    } catch (error) {
      const message = `The ${title} threw ${kindOf(error)} in place of a MachineError`;
      throw new MachineError(failureOf(error) ?? { kind: "unknown", scope: "all", message });
    }
  }
  const optional = <Args extends unknown[], T>(method?: (...args: Args) => Promise<T>) =>
    method && ((...args: Args) => typed(() => method(...args)));
  return {
    joinsUnaided: machines.joinsUnaided,
    choosesNames: machines.choosesNames,
    honours: machines.honours,
    regionOf: (zone) => machines.regionOf?.(zone),
    create: (request) => typed(() => machines.create(request)),
    list: (zones) => typed(() => machines.list(zones)),
    get: (machine) => typed(() => machines.get(machine)),
    delete: (machine) => typed(() => machines.delete(machine)),
    shapes: (zone) => typed(() => machines.shapes(zone)),
    headroom: (zone, template) => typed(() => machines.headroom?.(zone, template)),
    ownersWith: optional(machines.ownersWith?.bind(machines)),
    inspect: optional(machines.inspect?.bind(machines)),
    adopt: optional(machines.adopt?.bind(machines)),
    abandon: optional(machines.abandon?.bind(machines)),
  };
}
