import { randomUUID } from "node:crypto";
import type { Machine } from "../../engine/model/cluster.js";
import type { Adoption, MachineRequest, Machines, Owner } from "../../runtime/ports.js";
import type { GoogleCloud } from "../../spec/cloud.js";
import { CloudLabel } from "../../spec/names.js";
import type { Template } from "../../spec/node-config.js";
import { digest } from "../../spec/revision.js";
import { googleCatalogue } from "../google/catalogue.js";
import { ATTEMPTS, type Backoff, ignoring, isUnsettled } from "../google/calls.js";
import { type GoogleError, guarded, refusal } from "../google/errors.js";
import { adoptableInstances, adoptableOf, groupOf, setLabels } from "./adoption.js";
import { Compute, errorOf, type Instance, lastSegment } from "./compute.js";
import { cloudLabels, HONOURED, instanceOf, isReservedOnly, machineOf, nodeLabelsOf } from "./instance.js";
import { headroomIn, openReservationRoom, shapesIn } from "./offer.js";

/** Each attempt has an id of its own, and any runner that repeats the request derives the same ones. */
const attemptId = (requestId: string, attempt: number) =>
  attempt === 0 ? requestId : requestId.slice(0, -12) + digest([requestId, attempt], 12);

/** Compute Engine instances, which belong to the pool whose id they carry as a label. */
export class GceMachines implements Machines {
  readonly catalogue = googleCatalogue;
  readonly honours = HONOURED;
  private readonly compute: Compute;
  private readonly reserving = new Set<Promise<Machine>>();

  constructor(
    private readonly cloud: GoogleCloud,
    private readonly owner: Owner,
    backoff?: Backoff,
  ) {
    this.compute = new Compute(cloud, backoff);
  }

  create(request: MachineRequest): Promise<Machine> {
    const { nodeConfig } = request.template;
    return guarded(() => (isReservedOnly(nodeConfig) ? this.insertReserved(request) : this.insert(request)));
  }

  list(zones?: readonly string[]): Promise<Machine[]> {
    return guarded(async () =>
      (await this.compute.instancesOf(this.owner, zones)).flatMap((it) => this.ifOurs(it) ?? []),
    );
  }

  get({ name, zone }: Pick<Machine, "name" | "zone">): Promise<Machine | undefined> {
    return guarded(async () => this.ifOurs(await this.compute.instance(zone, name)));
  }

  delete(machine: Machine): Promise<void> {
    const { compute } = this;
    const { name, zone, id } = machine;
    const exists = async () => (await this.get(machine))?.id === id;
    // Google deletes by name. With one request id, a repeat cannot hit a machine that has since taken that name.
    const which = { project: compute.project, zone, instance: name, requestId: randomUUID() };
    return guarded(async () => {
      const instance = await compute.instance(zone, name);
      if (!instance || this.ifOurs(instance)?.id !== id) return;
      // An adopted instance's group would bring it back, unless the group itself deletes it.
      if (await groupOf(compute, instance)?.remove()) return;
      const operation = await compute.write(() => compute.api.instances.delete(which)).catch(ignoring(404));
      const error = operation && errorOf(await compute.finish(zone, operation));
      if (await exists()) throw error ?? refusal("unknown", `${name} still exists after its deletion`, "zone");
    });
  }

  shapes(zone: string) {
    return guarded(() => shapesIn(this.compute, zone));
  }

  headroom(zone: string, template: Template) {
    return guarded(() => headroomIn(this.compute, zone, template));
  }

  inspect(providerIds: readonly string[], template: Template) {
    return guarded(async () => {
      const instances = await adoptableInstances(this.compute, this.owner, providerIds);
      return instances.map((instance) => adoptableOf(this.cloud.project, instance, template));
    });
  }

  adopt(adoptions: readonly Adoption[]): Promise<void> {
    const { compute, owner } = this;
    const revisions = new Map(adoptions.map(({ providerId, revision }) => [providerId, revision]));
    return guarded(async () => {
      await compute.each(await adoptableInstances(compute, owner, [...revisions.keys()]), (instance) => {
        const revision = revisions.get(machineOf(compute.project, instance).providerId) ?? "";
        return setLabels(compute, instance, { ...instance.labels, ...cloudLabels(owner, revision) });
      });
    });
  }

  abandon(): Promise<void> {
    const { compute } = this;
    const ours: string[] = Object.values(CloudLabel);
    return guarded(async () => {
      await compute.each(await compute.instancesOf(this.owner), async ({ zone, name }) => {
        // The list may lag, and its fingerprint with it.
        const instance = await compute.instance(lastSegment(zone), name ?? "");
        if (!instance || !this.ifOurs(instance)) return;
        const kept = Object.entries(instance.labels ?? {}).filter(([key]) => !ours.includes(key));
        await setLabels(compute, instance, Object.fromEntries(kept));
      });
    });
  }

  ownersWith(label: string, value: string): Promise<Owner[]> {
    return guarded(async () =>
      (await this.compute.instancesOf())
        .filter((instance) => nodeLabelsOf(instance)[label] === value)
        .map(({ labels }) => ({ pool: labels?.[CloudLabel.pool] ?? "", id: labels?.[CloudLabel.owner] ?? "" })),
    );
  }

  /** A reservation does not show the requests that are under way, so one that may not fit behind them waits for them. */
  private insertReserved(request: MachineRequest): Promise<Machine> {
    const { zone, template } = request;
    const ahead = [...this.reserving];
    const hasRoom = async (taken: number) =>
      (await openReservationRoom(this.compute, zone, template.nodeConfig)) > taken;
    const work: Promise<Machine> = (async () => {
      if (!(await this.get(request)) && !(await hasRoom(ahead.length))) {
        await Promise.allSettled(ahead);
        if (!ahead.length || !(await hasRoom(0)))
          throw refusal(
            "reservation",
            `no open reservation in ${zone} has room for ${template.nodeConfig.machineType}`,
            "zone",
          );
      }
      return this.insert(request);
    })().finally(() => this.reserving.delete(work));
    this.reserving.add(work);
    return work;
  }

  private async insert(request: MachineRequest): Promise<Machine> {
    const { compute } = this;
    const { api, project } = compute;
    const { name, zone } = request;
    const { instanceTemplate, flexStart } = request.template.nodeConfig;
    const base = instanceTemplate ? await compute.templateProperties(instanceTemplate) : {};
    const params = {
      project,
      zone,
      requestBody: instanceOf(project, this.owner, request, base),
      sourceInstanceTemplate: instanceTemplate?.replace(/^[^/]+$/, "global/instanceTemplates/$&"),
    };
    const find = () => compute.instance(zone, name);

    let error: GoogleError | undefined;
    // Google may answer a repeated request id with the operation that failed, so trying again takes a new one.
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      if (attempt) await compute.backoff(attempt);
      const requestId = attemptId(request.requestId, attempt);
      const operation = await compute.write(() => api.instances.insert({ ...params, requestId })).catch(ignoring(409));
      // A flex-start operation lasts for as long as its machine is queued.
      error = operation && errorOf(await compute.finish(zone, operation, flexStart ? find : undefined));
      if (error && error.status !== 409 && !isUnsettled(error)) throw error;

      const [instance] = await compute.follow(async () => [await find()]);
      const machine = this.ifOurs(instance);
      if (machine) return machine;
      if (instance) throw refusal("invalid", `another instance in ${zone} has the name ${name}`, "zone");
      if (operation && !error) throw refusal("stockout", `${name} was taken back as soon as it was created`, "zone");
    }
    // Every operation has finished and left nothing, so the outcome is known, and it is safe to look elsewhere.
    throw refusal(
      "stockout",
      `${zone} failed ${ATTEMPTS} times to create ${name}: ${error?.message ?? "its name is in use"}`,
      "zone",
    );
  }

  private ifOurs(instance: Instance | undefined): Machine | undefined {
    return instance?.labels?.[CloudLabel.owner] === this.owner.id ? machineOf(this.cloud.project, instance) : undefined;
  }
}
