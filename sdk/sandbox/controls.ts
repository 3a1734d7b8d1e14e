/** The daemon's side of `Controls`. Arguments arrive as JSON, so each is checked here. */
import { z } from "zod";
import { shapes } from "../clouds/google/catalogue.js";
import { UserError } from "../spec/errors.js";
import { familyOf } from "../spec/google-names.js";
import { LIMITS } from "../spec/limits.js";
import { machineType, slug, version, zone } from "../spec/node-config.js";
import { parse } from "../spec/parse.js";
import type { Controls } from "./api.js";
import type { ControlPlane } from "./control-plane/control-plane.js";
import type { emulateGke } from "./gke/routes.js";
import type { Templates } from "./google/compute-routes.js";
import type { Instance } from "./google/instance.js";
import type { MachineStore } from "./google/machine-store.js";
import { type CloudServer, type Route, route } from "./google/server.js";
import type { KubeletOf } from "./kubelet/kubelets.js";
import { asTimings, type Delays, withTimings } from "./timings.js";

interface Parts {
  server: CloudServer;
  store: MachineStore;
  history: Controls["history"];
  templates: Templates;
  controlPlane: ControlPlane;
  kubeletOf: KubeletOf;
  delays: Delays;
  gke: ReturnType<typeof emulateGke>;
}

const count = z.int().min(0);
const limit = count.nullable().transform((given) => given ?? Infinity);
const channel = z.enum(["operation", "http"]).optional();
const family = z.enum([...new Set(shapes.map((shape) => familyOf(shape.machineType)))].sort());
const metric = z.string().regex(/^(INSTANCES|(\w+_)?CPUS|\w+_GPUS)$/, "must be INSTANCES, or end in CPUS or GPUS");

/** The keys of `parameters` name the positional arguments, in order. */
function control<Shape extends z.ZodRawShape>(parameters: Shape, act: (args: z.output<z.ZodObject<Shape>>) => unknown) {
  return (name: string, given: Record<number, unknown>) => {
    const args = Object.fromEntries(Object.keys(parameters).map((key, position) => [key, given[position]]));
    return act(parse(z.object(parameters), args, `The sandbox's ${name} request`));
  };
}

export function controlRoutes({
  server,
  store,
  history,
  templates,
  controlPlane,
  kubeletOf,
  delays,
  gke,
}: Parts): Route[] {
  const { capacity } = store;

  function find(name: string): Instance {
    const instance = store.list().find((it) => it.name === name);
    if (!instance) throw new UserError(`The sandbox has no machine "${name}".`);
    return instance;
  }

  const stockOptions = z.strictObject({ spot: z.boolean().optional(), zone: zone.optional(), channel }).default({});
  const quotaOptions = z.strictObject({ region: slug.optional(), channel }).default({});
  const foreignOptions = z.strictObject({
    zone: zone.default("us-central1-a"),
    machineType: machineType.default("n2-standard-4"),
    version,
  });
  const reservation = z.strictObject({
    ...{ name: slug, zone, machineType, count, channel },
    specific: z.boolean().optional(),
    project: z.string().optional(),
  });

  const controls: Record<keyof Controls, ReturnType<typeof control>> = {
    machines: control({}, () =>
      store
        .list()
        .filter((it) => !it.isDoomed)
        .map((it) => ({ ...store.describe(it), joinError: kubeletOf(it)?.joinError })),
    ),
    history: control({}, history),
    stock: control({ family, count: limit, options: stockOptions }, ({ family, count, options }) => {
      capacity.setStock(family, count, options);
      store.serveQueue();
    }),
    quota: control({ metric, limit, options: quotaOptions }, ({ metric, limit, options }) => {
      capacity.setQuota(metric, limit, options);
      store.serveQueue();
    }),
    reserve: control({ reservation }, ({ reservation }) => capacity.reserve(reservation)),
    instanceTemplate: control({ name: slug, properties: z.looseObject({}) }, ({ name, properties }) => {
      templates.set(name, properties);
    }),
    foreignPool: control(
      { name: slug, count: count.max(LIMITS.gke.nodesInZone), options: foreignOptions },
      ({ name, count, options }) => {
        const management = { autoRepair: true, autoUpgrade: true };
        const { zone, machineType, version } = options;
        gke.addForeign({ name, version, locations: [zone], management, config: { machineType } }, count);
        return options;
      },
    ),
    callQuota: control({ limit }, ({ limit }) => {
      server.callQuota = limit;
    }),
    loseReplies: control({ count, call: z.string().default("instances.insert") }, ({ count, call }) =>
      server.loseReplies(count, call),
    ),
    preempt: control({ machine: z.string() }, ({ machine }) => store.reclaim(find(machine))),
    partition: control({ machine: z.string(), cut: z.boolean().default(true) }, ({ machine, cut }) => {
      const kubelet = kubeletOf(find(machine));
      if (!kubelet) throw new UserError(`The machine "${machine}" is not running.`);
      return kubelet.partition(cut);
    }),
    restartApiServer: control({}, () => controlPlane.restartApiServer()),
    timings: control({ changes: z.unknown().default({}) }, ({ changes }) =>
      asTimings(Object.assign(delays, withTimings(changes, delays))),
    ),
  };

  return Object.entries(controls).map(([name, act]) =>
    route(name, `POST /sandbox/${name}`, async ({ body }) => ({
      result: await act(name, Object(body) as Record<number, unknown>),
    })),
  );
}
