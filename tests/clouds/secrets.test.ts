import assert from "node:assert/strict";
import { redact, withoutSecrets } from "../../sdk/clouds/secrets.js";
import { MachineError } from "../../sdk/runtime/ports.js";

const LONG = "export TOKEN=0123456789abcdefghijklmnopqrstuvwxyz";

describe("a cloud's message", () => {
  const cases: [behaviour: string, value: unknown, message: string, redacted: string][] = [
    ["names the field in place of its value", "hunter2", "hunter2 cannot be used", "[it] cannot be used"],
    ["names the entry of a list or a map", { a: ["x", "hunter2"] }, "Bad 'hunter2'", "Bad '[it.a[1]]'"],
    ["hides the name at the end of a path", "https://host/images/hunter2", "No 'p/hunter2'", "No 'p/[it]'"],
    ["hides one line of a script", `set -e\n${LONG}\n`, `Bad line: ${LONG}.`, "Bad line: [it]."],
    ["hides a value that was cut short", LONG, `Bad '${LONG.slice(0, 30)}...'`, "Bad '[it]...'"],
    ["hides a value that was escaped", 'say "hunter2"', 'Bad "say \\"hunter2\\""', 'Bad "[it]"'],
    ["hides all of a value that holds another", ["hunter2", "hunter2 too"], "Bad hunter2 too", "Bad [it[1]]"],
    ["keeps words that only resemble a short value", ["a", "zone"], "a zoned disk 'a'", "a zoned disk '[it[0]]'"],
  ];
  for (const [behaviour, value, message, redacted] of cases) {
    it(behaviour, () => assert.equal(redact(message, { it: value }), redacted));
  }

  it("keeps a driver's configuration out of the failure of any call, and keeps the kind of failure", async () => {
    const fail = () => Promise.reject(new MachineError({ kind: "denied", scope: "all", message: "Bad key hunter2" }));
    const cloud = { kind: "module", module: "driver", config: { key: "hunter2" } } as const;
    const driver = { create: fail, list: fail, get: fail, delete: fail, shapes: fail, headroom: fail };
    const machines = await withoutSecrets(cloud, async () => driver);
    const failure = { kind: "denied", scope: "all", message: "Bad key [cloud.config.key]" };
    await assert.rejects(machines.list(), { failure });
    await assert.rejects(machines.shapes("us-central1-a"), { failure });
    await assert.rejects(withoutSecrets(cloud, fail), { failure });
  });
});
