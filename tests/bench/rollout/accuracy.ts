/** Sets a forecast against the rollout that follows it on the sandbox. */
import { withCluster } from "../../../sdk/runner.js";
import { forecast } from "../../../sdk/simulator/forecast.js";
import { snapshotOf } from "../../../sdk/simulator/snapshot.js";
import { SECOND } from "../../../sdk/spec/duration.js";
import { testSandbox } from "../../support/sandbox.js";
import { NEW } from "../../support/stack.js";
import type { Benchmark } from "../measurement.js";
import { appsOf, PROFILES } from "./profiles.js";
import { measure, POOL, setStage } from "./stage.js";

export const accuracy: Benchmark = async ({ seed }) => {
  const [sandbox, profile] = [await testSandbox(), PROFILES["boot-limited"]];
  const stage = await setStage(sandbox, profile, appsOf(profile, seed), {
    upgradeSettings: { maxSurge: profile.maxSurge },
  });
  // A first rollout shows the pool how long its pods take to stop, and its machines to go.
  await stage.rollTo("1.34.0");
  const said = await withCluster({ kubeconfig: sandbox.kubeconfigPath }, async (cluster) =>
    forecast(await snapshotOf(cluster, POOL), stage.jobAt(NEW).parts),
  );
  const found = await measure(stage, () => stage.rollTo(NEW));
  const counts = (["peakMachines", "fewestUsable"] as const).map((count) => ({
    name: `${count}: ${said.certain[count]} for ${found[count]}, off by`,
    value: Math.abs(said.certain[count] - found[count]),
    unit: "",
    atMost: 0,
  }));
  const [told, took] = [said.estimated.duration, found.duration];
  const name = `duration: ${(told / SECOND).toFixed(1)} s for ${(took / SECOND).toFixed(1)} s, off by`;
  return [...counts, { name, value: 100 * Math.abs(told / took - 1), unit: "%", atMost: 10 }];
};
