/** Runs docs/alerts.yaml through promtool, on the metrics that the controller gives. It needs promtool on PATH. */
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { createMetrics } from "../../sdk/cli/metrics.js";
import { runUntilSettled } from "../../sdk/runtime/run/until-settled.js";
import type { Session } from "../../sdk/runtime/session.js";
import { MINUTE } from "../../sdk/spec/duration.js";
import { Command } from "../support/command.js";
import { CHECKOUT } from "../support/environment.js";
import { temporaryFolder } from "../support/pulumi.js";
import { Scene } from "../support/scene.js";
import { first, heldPod, NEW, untilCordon } from "../support/shorthand.js";

const RULES = join(CHECKOUT, "docs/alerts.yaml");

/** What a scrape gives after a runner has looked at the pool once more. */
async function scrape(scene: Scene, { isLeading = true } = {}) {
  let session: Session;
  const metrics = createMetrics(() => session);
  metrics.onLead(isLeading);
  const runner = scene.runner("controller", (opened) =>
    runUntilSettled((session = opened), "web", {
      print: () => {},
      onDecision: (decision) => metrics.onDecision("web", decision, 0),
      enough: (_, following) => !following,
    }),
  );
  await scene.sim.run(runner.done);
  return (await metrics.registry.metrics()).split("\n").filter((line) => line.startsWith("nodepools_"));
}

/** Fails unless just these alerts fire once the samples have stayed the same for an hour. */
async function assertFiring(samples: string[], alerts: string[]) {
  const input_series = samples.map((line) => {
    const [series, value] = line.split(/ (?=\S+$)/);
    return { series, values: `${value}+0x60` };
  });
  const exp_samples = alerts.map((name) => ({ labels: `{alertname="${name}"}`, value: 1 }));
  const expr = 'count by (alertname) (ALERTS{alertstate="firing"})';
  const tests = [{ interval: "1m", input_series, promql_expr_test: [{ expr, eval_time: "1h", exp_samples }] }];
  const file = join(temporaryFolder(), "test.yaml");
  writeFileSync(file, stringify({ rule_files: [RULES], tests }));
  assert.match((await new Command("promtool", ["test", "rules", file]).succeeds()).stdout, /SUCCESS/);
}

describe("the alert rules", () => {
  it("are quiet for a pool at rest, and fire when no controller leads", async () => {
    const scene = await Scene.ready();
    await assertFiring(await scrape(scene), []);
    await assertFiring(await scrape(scene, { isLeading: false }), ["NodePoolsControllerAbsent"]);
  });

  it("fire for a drain that a budget holds up, and then for the pause that follows", async () => {
    const scene = await Scene.ready({ nodeCount: 1 });
    await heldPod(scene, first(scene.names));
    const up = scene.startUp(NEW);
    await untilCordon(scene);
    await scene.sim.advance(MINUTE);
    up.kill();
    await assertFiring(await scrape(scene), ["NodePoolDrainBlocked"]);
    await scene.once();
    await assertFiring(await scrape(scene), ["NodePoolNeedsPerson"]);
  });
});
