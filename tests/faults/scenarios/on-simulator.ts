/** The simulator as a target. */
import type { Simulator, WorkloadSpec } from "../../../sdk/simulator/index.js";
import { HOUR, MINUTE, SECOND } from "../../../sdk/spec/duration.js";
import { Label } from "../../../sdk/spec/names.js";
import { Scene } from "../../support/scene.js";
import { randomFrom, weatherOver } from "../weather.js";
import { type App, appName, namespaceOf, type Scenario } from "./scenario.js";
import type { Target } from "./target.js";

/** More than every node's timeouts in a row. */
const PATIENCE = 12 * HOUR;

function placementOf({ cpu, apart, pinned }: App, name: string, node = ""): WorkloadSpec["placement"] {
  const selector = [{ key: "app", operator: "In" as const, values: [name] }];
  const topologyKey = apart === "zones" ? Label.zone : Label.hostname;
  const spread = { selector, topologyKey, maxSkew: 1, honorAffinity: true, honorTaints: apart === "untaintedHosts" };
  return {
    requests: { cpu, memory: 64 * 2 ** 20 },
    ...(pinned && { nodeSelector: { [Label.hostname]: node } }),
    ...(apart === "antiAffinity" && { podAntiAffinity: [{ selector, topologyKey, namespaces: ["default"] }] }),
    ...(apart && apart !== "antiAffinity" && { spread: [spread] }),
  };
}

function deploy(sim: Simulator, app: App, name: string) {
  const { kind, replicas, ordered, safeToEvict } = app;
  const namespace = namespaceOf(app, name);
  sim.deploy({
    ...{ name, namespace, kind, replicas, ordered, safeToEvict },
    placement: placementOf(app, name, sim.view.nodes.all().at(-1)?.name),
    maxUnavailable: app.updateStep,
    leaderOnly: app.standby,
    priority: app.filler ? -10 : 0,
    ...(app.slow && { start: 90 * SECOND }),
    ...(kind === "Job" && { run: 12 * MINUTE }),
    ...(app.data === "localVolume" && { volume: { local: true } }),
    ...(app.data === "hostPath" && { hostPaths: ["/mnt/data"] }),
  });
  if (app.budget !== undefined) sim.addBudget({ name, namespace, maxUnavailable: app.budget });
}

export function onSimulator({ latency, luck }: Scenario): Target {
  const scene = new Scene({}, { latency });
  const { sim } = scene;
  const weather = weatherOver(scene, randomFrom(luck));
  let writes = 0;

  return {
    cloud: scene.input.cloud,
    durations: { stableFor: "30s", soak: "2m", failAfter: "1m", short: "10m", long: "1h" },
    start(kind, work) {
      const runner = weather.start(scene.runner(kind, work));
      runner.connection.intercept((call, proceed) => {
        if (call.writes && call.port !== "leases") writes++;
        return proceed();
      });
      return runner;
    },
    writes: () => writes,
    async wait(promise, enough = () => false) {
      let [settled, late] = [false, false];
      const settle = () => (settled = true);
      promise.then(settle, settle);
      const cancel = sim.clock.after(PATIENCE, () => (late = true));
      await sim.until(() => settled || late || enough()).finally(cancel);
      return !late;
    },
    async deploy(apps) {
      apps.forEach((app, index) => deploy(sim, app, appName(index)));
      await sim.advance(7 * MINUTE);
      for (const [index, { admission, replicas }] of apps.entries()) {
        const name = appName(index);
        if (admission === "quota") sim.limitPods(replicas, name);
        if (admission === "refused") sim.refusePods(`${name}/${name}`);
      }
    },
    nodes: async () => scene.nodes.toSorted((a, b) => a.name.localeCompare(b.name)),
    edit: async (node, change) => sim.editNode(node, change),
    async disturb(what) {
      weather.strike(what);
      return true;
    },
    calm: weather.calm,
    tell: scene.guard.judge.tell,
    verdict: () => sim.advance(0),
  };
}
