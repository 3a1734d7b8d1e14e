import assert from "node:assert/strict";
import { inspect } from "node:util";
import { loadMachines } from "../../sdk/clouds/index.js";
import { MachineError } from "../../sdk/runtime/ports.js";
import { CloudLabel } from "../../sdk/spec/names.js";
import { OWNER, requestFor, ZONE } from "../support/machines.js";
import { ACCESS_TOKEN, failedOperation, httpError, type Reply, scriptedGoogle } from "./mock-google.js";

const INSTANCE = { id: "1", name: "a", zone: ZONE, status: "RUNNING", labels: { [CloudLabel.owner]: OWNER.id } };
const [DONE, RUNNING] = [{ status: "DONE" }, { name: "op", status: "RUNNING" }];
const MISSING = httpError(404, "notFound");
const FULL = "Specified reservation 'r' does not have available resources for the request.";
const BUSY = { details: [{ reason: "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED" }] };

const outcome = (call: Promise<unknown>) =>
  call.then(
    () => "done",
    (error: unknown) => {
      assert.ok(error instanceof MachineError);
      return `${error.failure.kind} ${error.failure.scope}`;
    },
  );

const CREATES: [string, Reply[], string][] = [
  ["a stockout in the operation", [RUNNING, failedOperation(503, "ZONE_RESOURCE_POOL_EXHAUSTED")], "stockout zone"],
  ["a stockout in the reply", [httpError(503, "insufficientCapacity")], "stockout zone"],
  ["a quota in the operation", [failedOperation(403, "QUOTA_EXCEEDED")], "quota region"],
  ["a quota in the reply", [httpError(403, "quotaExceeded")], "quota region"],
  ["a full reservation in the operation", [failedOperation(412, "CONDITION_NOT_MET", FULL)], "reservation zone"],
  ["a full reservation in the reply", [httpError(412, "conditionNotMet", FULL)], "reservation zone"],
  [
    "a misspelt reservation",
    [failedOperation(412, "CONDITION_NOT_MET", "Specified reservations [r] do not exist.")],
    "invalid all",
  ],
  [
    "a type that the zone lacks",
    [httpError(400, "invalid", "Machine type with name 'x' does not exist in zone 'y'.")],
    "invalid zone",
  ],
  ["a full subnet", [failedOperation(400, "IP_SPACE_EXHAUSTED")], "invalid all"],
  ["a missing permission", [httpError(403, "forbidden")], "denied all"],
  ["a lasting rate limit", [httpError(403, "rateLimitExceeded")], "transient all"],
  ["too many operations", [httpError(403, "forbidden", "busy", BUSY)], "transient all"],
  ["a passing server error", [httpError(500, "backendError"), DONE, INSTANCE], "done"],
  ["silence", ["drop"], "unknown all"],
  ["a refusal that follows a lost reply", ["drop", httpError(401, "authError")], "unknown all"],
  ["a refusal while the operation runs", [RUNNING, httpError(401, "authError")], "unknown zone"],
  ["a refusal to show the new instance", [DONE, httpError(403, "forbidden")], "unknown zone"],
  ["a wait that returns early", [RUNNING, RUNNING, DONE, INSTANCE], "done"],
  ["a forgotten operation", [RUNNING, MISSING, INSTANCE], "done"],
  ["its own instance under the name", [httpError(409, "alreadyExists"), INSTANCE], "done"],
  ["a stranger under the name", [httpError(409, "alreadyExists"), { ...INSTANCE, labels: {} }], "invalid zone"],
  ["an instance that is gone at once", [DONE, MISSING], "stockout zone"],
];

describe("the Compute Engine driver, when Google misbehaves", () => {
  for (const [cause, replies, expected] of CREATES) {
    it(`ends a create that meets ${cause} as "${expected}"`, async () => {
      const { machines } = await scriptedGoogle(...replies);
      assert.equal(await outcome(machines.create(requestFor("a"))), expected);
    });
  }

  it("keeps the request id after a lost reply, and takes another after a failed operation", async () => {
    const { machines, requests } = await scriptedGoogle("drop", failedOperation(500, "NOVEL"), MISSING, DONE, INSTANCE);
    const request = requestFor("a");
    await machines.create(request);
    const ids = requests.flatMap(({ url }) => url.searchParams.get("requestId") ?? []);
    assert.deepEqual(
      ids.map((id) => id === request.requestId),
      [true, true, false],
    );
    assert.ok(requests.every(({ authorization }) => authorization === `Bearer ${ACCESS_TOKEN}`));
  });

  it("reads every page of a list, and fails if any part is missing", async () => {
    const page = { items: { [`zones/${ZONE}`]: { instances: [INSTANCE] } } };
    const list = async (last: Reply) => (await scriptedGoogle({ ...page, nextPageToken: "2" }, last)).machines.list();
    assert.equal((await list(page)).length, 2);
    for (const last of [
      "drop",
      { unreachables: ["b"] },
      { items: { b: { warning: { code: "UNREACHABLE" } } } },
    ] as const) {
      assert.equal(await outcome(list(last)), "transient all");
    }
  });

  it("does not call a machine deleted while it can still be read", async () => {
    const { machines } = await scriptedGoogle(INSTANCE, INSTANCE, DONE, INSTANCE);
    const machine = (await machines.get({ name: "a", zone: ZONE })) ?? assert.fail();
    assert.equal(await outcome(machines.delete(machine)), "unknown zone");
  });

  it("keeps secrets out of an error that quotes them", async () => {
    const request = requestFor("a", { metadata: { password: "correct horse" } });
    const secrets = [request.join.token, "correct horse", ACCESS_TOKEN];
    const { cloud } = await scriptedGoogle(httpError(400, "invalid", `Invalid value: ${secrets.join()}`));
    const machines = await loadMachines(cloud, OWNER);
    const error = inspect(await machines.create(request).catch((it: unknown) => it), { depth: null });
    assert.match(error, /Invalid value: \[joinToken\],\[nodeConfig.metadata.password\],\[cloud.accessToken\]/);
    assert.deepEqual(
      secrets.filter((it) => error.includes(it)),
      [],
    );
  });

  it("refuses an endpoint that comes without a token", () =>
    assert.rejects(
      loadMachines({ kind: "gce", project: "mock-project", endpoint: "http://127.0.0.1/" }, OWNER),
      /accessToken/,
    ));
});
