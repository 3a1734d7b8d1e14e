/** The calls on Compute Engine's instance groups that the sandbox answers. */
import { z } from "zod";
import { ApiError, invalid, notFound } from "../google/errors.js";
import { page } from "../google/listing.js";
import { lastSegment, PROJECT, zonePath } from "../google/names.js";
import type { Operations } from "../google/operations.js";
import { type Call, type Route, route } from "../google/server.js";
import type { InstanceGroup } from "./instance-group.js";

const GROUP = `/compute/v1/projects/${PROJECT}/zones/{zone}/instanceGroupManagers/{name}` as const;
type GroupCall = Call<{ zone: string; name: string }>;

const additions = z.object({
  instances: z.array(z.object({ name: z.string().regex(/^[a-z][-a-z0-9]{0,61}[a-z0-9]$/) })),
});
const removals = z.object({ instances: z.array(z.string()), skipInstancesOnValidationError: z.boolean().optional() });

export function groupRoutes(groups: () => InstanceGroup[], operations: Operations): Route[] {
  function find({ params: { zone, name } }: GroupCall) {
    const group = groups().find((it) => it.zone === zone && it.name === name);
    if (!group) throw notFound(`${zonePath(zone)}/instanceGroupManagers/${name}`);
    return group;
  }

  /** The operation is done once the group has taken the change on, which is before any instance has come or gone. */
  const change =
    <Body>(type: string, schema: z.ZodType<Body>, apply: (group: InstanceGroup, body: Body) => void) =>
    (call: GroupCall) =>
      operations.begin(call.params.zone, type, call.query.get("requestId"), () => {
        const group = find(call);
        const { data, error } = schema.safeParse(call.body);
        if (error) throw invalid(`Invalid value for field 'resource.instances': ${error.issues[0]?.message}`);
        apply(group, data);
        return { target: group.path, id: group.id, outcome: Promise.resolve(undefined) };
      });

  return [
    route("instanceGroupManagers.get", `GET ${GROUP}`, (call) => find(call).render()),
    route("instanceGroupManagers.listManagedInstances", `POST ${GROUP}/listManagedInstances`, (call) => {
      const { items, nextPageToken } = page(find(call).renderMembers(), call.query);
      return { managedInstances: items?.map(({ shown }) => shown), nextPageToken };
    }),
    route(
      "instanceGroupManagers.createInstances",
      `POST ${GROUP}/createInstances`,
      change("compute.instanceGroupManagers.createInstances", additions, (group, { instances }) => {
        const taken = instances.find(({ name }) => group.has(name));
        if (taken) throw new ApiError(409, "alreadyExists", `The resource '${taken.name}' already exists`);
        for (const { name } of instances) group.add(name);
      }),
    ),
    route(
      "instanceGroupManagers.deleteInstances",
      `POST ${GROUP}/deleteInstances`,
      change("compute.instanceGroupManagers.deleteInstances", removals, (group, body) => {
        const names = body.instances.map(lastSegment);
        const stranger = names.find((name) => !group.has(name));
        if (stranger && !body.skipInstancesOnValidationError) throw invalid(`'${stranger}' is not a member.`);
        for (const name of names) void group.remove(name);
      }),
    ),
  ];
}
