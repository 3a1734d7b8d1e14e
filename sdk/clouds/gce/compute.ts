/** Compute Engine's client and its operations. The package's index would load the alpha and beta APIs as well. */
import { compute_v1 } from "@googleapis/compute/build/v1.js";
import pLimit from "p-limit";
import type { Owner } from "../../runtime/ports.js";
import type { GoogleCloud } from "../../spec/cloud.js";
import { regionOf } from "../../spec/google-names.js";
import { CloudLabel } from "../../spec/names.js";
import { clientOptions } from "../google/auth.js";
import { type Backoff, Calls, ignoring } from "../google/calls.js";
import { classify, type GoogleError, refusal } from "../google/errors.js";

export type Instance = compute_v1.Schema$Instance;
export type InstanceProperties = compute_v1.Schema$InstanceProperties;
export type Reservation = compute_v1.Schema$Reservation;
export type Operation = compute_v1.Schema$Operation;

const CALLS_AT_ONCE = 16;

export const lastSegment = (path: string | null | undefined) => path?.split("/").pop() ?? "";

/** The part of a resource's path or URL that follows `collection`, as the project follows `projects`. */
export function segmentAfter(collection: string, path: string): string | undefined {
  const segments = path.split("/");
  const index = segments.indexOf(collection);
  return index < 0 ? undefined : segments[index + 1];
}

/** A failed operation arrives as HTTP 200. */
export function errorOf({ error, httpErrorStatusCode }: Operation): GoogleError | undefined {
  if (!error) return undefined;
  const errors = error.errors ?? [];
  return classify({
    status: httpErrorStatusCode ?? undefined,
    codes: errors.flatMap(({ code }) => code ?? []),
    message: errors.map(({ code, message }) => message ?? code).join("; ") || "an operation failed",
  });
}

export class Compute extends Calls {
  readonly api: compute_v1.Compute;
  readonly project: string;

  constructor(cloud: GoogleCloud, backoff?: Backoff) {
    super(backoff);
    this.api = new compute_v1.Compute(clientOptions(cloud));
    this.project = cloud.project;
  }

  instance(zone: string, instance: string): Promise<Instance | undefined> {
    return this.read(() => this.api.instances.get({ project: this.project, zone, instance })).catch(ignoring(404));
  }

  /** Does `work` for each item, a few at a time. */
  each = <Item, T>(items: readonly Item[], work: (item: Item) => Promise<T>) => pLimit(CALLS_AT_ONCE).map(items, work);

  /** Of one owner, or else of all. */
  instancesOf = (owner?: Owner, zones?: readonly string[]) =>
    this.instancesLabelled(CloudLabel.owner, owner?.id, zones);

  /** In every zone. It fails rather than give a part, unless all that is missing lies outside the regions of `zones`. */
  async instancesLabelled(key: string, value: string | undefined, zones?: readonly string[]): Promise<Instance[]> {
    const filter = `labels.${key}${value === undefined ? ":*" : ` = "${value}"`}`;
    const which = { project: this.project, filter, returnPartialSuccess: true };
    const pages = await this.pages((pageToken) => this.api.instances.aggregatedList({ ...which, pageToken }));
    const scopes = pages.flatMap(({ items }) => Object.entries(items ?? {}));
    const matters = (scope: string) => !zones || zones.some((zone) => scope.includes(regionOf(zone)));
    const unreachable = [
      ...pages.flatMap(({ unreachables }) => unreachables ?? []),
      ...scopes.filter(([, { warning }]) => warning?.code === "UNREACHABLE").map(([scope]) => scope),
    ].find(matters);
    if (unreachable) throw refusal("transient", `the list of instances lacks ${unreachable}, which is unreachable`);
    return scopes.flatMap(([, { instances = [] }]) => instances);
  }

  /** Resolves with the finished operation or, where `enough` holds first, the unfinished one. */
  async finish(zone: string, operation: Operation, enough?: () => Promise<unknown>): Promise<Operation> {
    if (operation.status === "DONE") return operation;
    const { zoneOperations } = this.api;
    const which = { project: this.project, zone, operation: operation.name ?? "" };
    return this.follow(async () => {
      const request = () => (enough ? zoneOperations.get(which) : zoneOperations.wait(which));
      // Google forgets only finished operations. The instance then shows how this one ended.
      const latest = (await this.read(request).catch(ignoring(404))) ?? { status: "DONE" };
      return latest.status === "DONE" || (await enough?.()) ? latest : undefined;
    });
  }

  async templateProperties(path: string): Promise<InstanceProperties> {
    const which = { project: segmentAfter("projects", path) ?? this.project, instanceTemplate: lastSegment(path) };
    const region = segmentAfter("regions", path);
    const { properties = {} } = await this.read(() =>
      region ? this.api.regionInstanceTemplates.get({ ...which, region }) : this.api.instanceTemplates.get(which),
    );
    return properties;
  }
}
