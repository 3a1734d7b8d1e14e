/** The calls of Compute Engine's API that the sandbox answers. */
import { shapes } from "../../clouds/google/catalogue.js";
import type { Reserved } from "./capacity.js";
import { ApiError, notFound } from "./errors.js";
import { labelFingerprintOf, parseInstance, renderInstance } from "./instance.js";
import { page } from "./listing.js";
import type { MachineStore } from "./machine-store.js";
import { instancePath, lastSegment, link, nextId, PROJECT, zonePath } from "./names.js";
import { Operations } from "./operations.js";
import { type Route, route } from "./server.js";

/** The `properties` of each global instance template, by name. */
export type Templates = Map<string, Record<string, unknown>>;

const ROOT = "/compute/v1/projects/{project}";
const ZONE = `${ROOT}/zones/{zone}` as const;

/** What a template reads back with when it was made without any. */
const TEMPLATE_SCHEDULING = { automaticRestart: true, onHostMaintenance: "MIGRATE", preemptible: false };

/** Every zone offers every shape. */
const MACHINE_TYPES = shapes.map(({ machineType, vcpus, memoryGb, arch, gpu }) => ({
  kind: "compute#machineType",
  id: nextId(),
  name: machineType,
  guestCpus: vcpus,
  memoryMb: Math.round(memoryGb * 1024),
  architecture: arch === "arm64" ? "ARM64" : "X86_64",
  accelerators: gpu && [{ guestAcceleratorType: gpu.type, guestAcceleratorCount: gpu.count }],
}));

const reservationPath = ({ project, zone, name }: Pick<Reserved, "project" | "zone" | "name">) =>
  `projects/${project}/zones/${zone}/reservations/${name}`;

const renderReservation = (reserved: Reserved) => ({
  kind: "compute#reservation",
  id: String(reserved.serial),
  name: reserved.name,
  selfLink: link(reservationPath(reserved)),
  zone: link(zonePath(reserved.zone)),
  status: "READY",
  specificReservationRequired: reserved.specific,
  specificReservation: {
    count: String(reserved.count),
    assuredCount: String(reserved.count),
    inUseCount: String(reserved.holders.size),
    instanceProperties: { machineType: reserved.machineType },
  },
});

/** Google answers for someone else's project as it does for a missing permission. */
function ownProjectOnly(inner: Route): Route {
  return {
    ...inner,
    handle(call) {
      const { project } = call.params;
      if (project === PROJECT) return inner.handle(call);
      throw new ApiError(403, "forbidden", `Required 'compute.${inner.name}' permission for 'projects/${project}'`);
    },
  };
}

export function computeRoutes(store: MachineStore, templates: Templates, operations = new Operations()): Route[] {
  function findInstance({ zone, name }: { zone: string; name: string }) {
    const instance = store.get(zone, name);
    if (!instance) throw notFound(instancePath({ zone, name }));
    return instance;
  }

  function findTemplate(name: string) {
    const path = `projects/${PROJECT}/global/instanceTemplates/${name}`;
    const properties = templates.get(name);
    if (!properties) throw notFound(path);
    const scheduling = { ...TEMPLATE_SCHEDULING, ...(properties.scheduling as object) };
    return { kind: "compute#instanceTemplate", name, selfLink: link(path), properties: { ...properties, scheduling } };
  }

  const own = [
    route("instances.insert", `POST ${ZONE}/instances`, ({ params: { zone }, query, body }) =>
      operations.begin(zone, "insert", query.get("requestId"), () => {
        const template = query.get("sourceInstanceTemplate");
        const inherited = template === null ? undefined : findTemplate(lastSegment(template)).properties;
        // Google merges an object of the request with the template's. Only this one matters here.
        const scheduling = { ...inherited?.scheduling, ...(body as { scheduling?: object }).scheduling };
        const spec = parseInstance(zone, { ...inherited, ...(body as object), scheduling });
        return { target: instancePath(spec), ...store.create(spec) };
      }),
    ),
    route("instances.delete", `DELETE ${ZONE}/instances/{name}`, ({ params, query }) =>
      operations.begin(params.zone, "delete", query.get("requestId"), () => {
        const instance = findInstance(params);
        return { target: instancePath(instance), id: instance.id, outcome: store.delete(instance) };
      }),
    ),
    route("instances.setLabels", `POST ${ZONE}/instances/{name}/setLabels`, ({ params, query, body }) =>
      operations.begin(params.zone, "setLabels", query.get("requestId"), () => {
        const instance = findInstance(params);
        const { labels, labelFingerprint } = body as { labels?: object; labelFingerprint?: string };
        if (labelFingerprint !== labelFingerprintOf(instance))
          throw new ApiError(
            412,
            "conditionNotMet",
            "Labels fingerprint either invalid or resource labels have changed",
          );
        instance.body = parseInstance(params.zone, { ...instance.body, labels }).body;
        return { target: instancePath(instance), id: instance.id, outcome: Promise.resolve(undefined) };
      }),
    ),
    route("instances.get", `GET ${ZONE}/instances/{name}`, ({ params }) => renderInstance(findInstance(params))),
    route("instances.list", `GET ${ZONE}/instances`, ({ params, query }) => {
      const instances = store.list().filter(({ zone }) => zone === params.zone);
      return { kind: "compute#instanceList", ...page(instances.map(renderInstance), query) };
    }),
    route("instances.aggregatedList", `GET ${ROOT}/aggregated/instances`, ({ query }) => {
      const { items: instances = [], nextPageToken } = page(store.list().map(renderInstance), query);
      const items: Record<string, { instances: object[] }> = {};
      for (const it of instances) (items[`zones/${lastSegment(it.zone)}`] ??= { instances: [] }).instances.push(it);
      return { kind: "compute#instanceAggregatedList", items, nextPageToken };
    }),
    route("zoneOperations.get", `GET ${ZONE}/operations/{name}`, ({ params }) =>
      operations.get(params.zone, params.name),
    ),
    route("zoneOperations.wait", `POST ${ZONE}/operations/{name}/wait`, ({ params }) =>
      operations.wait(params.zone, params.name),
    ),
    route("machineTypes.list", `GET ${ZONE}/machineTypes`, ({ params: { zone }, query }) => {
      const types = MACHINE_TYPES.map((type) => ({ ...type, zone }));
      return { kind: "compute#machineTypeList", ...page(types, query) };
    }),
    route("instanceTemplates.get", `GET ${ROOT}/global/instanceTemplates/{name}`, ({ params }) =>
      findTemplate(params.name),
    ),
    route("reservations.list", `GET ${ZONE}/reservations`, ({ params: { zone }, query }) => {
      const reservations = store.capacity.reservationsIn(PROJECT, zone).map(renderReservation);
      return { kind: "compute#reservationList", ...page(reservations, query) };
    }),
    route("regions.get", `GET ${ROOT}/regions/{region}`, ({ params: { region } }) => ({
      kind: "compute#region",
      name: region,
      status: "UP",
      quotas: store.capacity.quotasIn(region).map(({ metric, limit, usage }) => ({ metric, limit, usage })),
    })),
  ];

  // Another project may share a reservation with ours.
  const reservations = route("reservations.get", `GET ${ZONE}/reservations/{name}`, ({ params }) => {
    const { project, zone, name } = params;
    const reserved = store.capacity.reservation(project, zone, name);
    if (!reserved) throw notFound(reservationPath(params));
    return renderReservation(reserved);
  });

  return [...own.map(ownProjectOnly), reservations];
}
