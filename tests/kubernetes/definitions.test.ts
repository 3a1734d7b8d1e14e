import assert from "node:assert/strict";
import { join } from "node:path";
import { definitionOf } from "../../sdk/kubernetes/install.js";
import { CUSTOM_KINDS } from "../../sdk/kubernetes/kinds.js";
import { digest } from "../../sdk/spec/revision.js";
import { fieldPool } from "../field/support.js";
import { Command } from "../support/command.js";
import { eventually } from "../support/waiting.js";

describe("the custom resources", () => {
  it("get a new edition with every change, so that no cluster keeps a schema that would prune a new field", () => {
    const editions = (["pools", "classes"] as const).map((name) => [
      CUSTOM_KINDS[name].edition,
      digest(definitionOf(name).spec, 8),
    ]);
    assert.deepEqual(editions, [
      [4, "a60fb0ac"],
      [4, "6a09bc90"],
    ]);
  });

  it("can be explained, awaited and listed by a short name with kubectl, which refuses a bad edit", async () => {
    const pool = await fieldPool({ nodeCount: 1, upgradeSettings: { maxUnavailable: "auto" } });
    const { env, dir } = pool.sandbox;
    const start = (...args: string[]) =>
      new Command("kubectl", ["--cache-dir", join(dir, "kubectl"), ...args], { env: { ...process.env, ...env } });
    const kubectl = async (...args: string[]) => (await start(...args).succeeds()).stdout;
    const patch = (settings: object) =>
      start("patch", "pnp", "web", "--type=merge", "-p", JSON.stringify({ spec: { settings } })).ended;
    const trueCondition = () =>
      kubectl("get", "pnp", "web", "-o", 'jsonpath={.status.conditions[?(@.status=="True")].type}');

    await kubectl("wait", "--for=condition=Ready", "pnp/web");
    await kubectl("get", "pcc");
    // The API server publishes a new schema a moment after it serves it.
    await eventually(async () =>
      /How long a pod may hold up/.test((await start("explain", "pnp.spec.settings.drain.timeout").ended).output),
    );
    for (const [settings, message] of [
      [{ nodeCount: -1 }, /nodeCount.*greater than or equal to 0/],
      [{ drain: { timeout: "1 hour" } }, /drain.timeout.*should match/],
      [{ drain: { onTimeout: "never" } }, /Unsupported value: "never"/],
    ] as const) {
      const { code, output } = await patch(settings);
      assert.notEqual(code, 0);
      assert.match(output, message);
    }

    await pool.apps.deploy("held", { replicas: 1, budget: { maxUnavailable: 0 } });
    await pool.failingUp({ version: "1.34.1" });
    assert.equal(await trueCondition(), "Degraded");
    const [observed, generation] = (
      await kubectl("get", "pnp", "web", "-o", "jsonpath={.status.observedGeneration} {.metadata.generation}")
    ).split(" ");
    assert.equal(observed, generation);
  });
});
