import assert from "node:assert/strict";
import { selectorOf } from "../../sdk/engine/scheduling/selector.js";
import { describeForecast } from "../../sdk/simulator/describe-forecast.js";
import { foretold } from "../support/forecasting.js";
import { Scene } from "../support/scene.js";
import { NEW, running } from "../support/shorthand.js";

describe("the requests that a forecast says will be lost", () => {
  async function forecastOf(drain = {}) {
    const scene = await Scene.ready({ drain });
    const apps = [
      { name: "single", hasPreStop: true },
      { name: "database", kind: "StatefulSet", hasPreStop: true },
      { name: "recreated", recreates: true, hasPreStop: true },
      { name: "abrupt", replicas: 3 },
      { name: "worker", replicas: 3 },
    ];
    for (const app of apps) await running(scene, app);
    for (const { name } of apps.slice(0, -1))
      scene.sim.view.services.put({ namespace: "default", name, selector: selectorOf({ app: name }) });
    return foretold(scene, NEW);
  }

  it("are those of single replicas, and of pods behind a Service that have no preStop hook", async () => {
    const forecast = await forecastOf();
    const { down, notSurged } = forecast.estimated;
    assert.deepEqual(
      [down, notSurged, forecast.certain.withoutPreStop],
      [
        ["Deployment default/recreated", "Deployment default/single", "StatefulSet default/database"],
        [],
        ["Deployment default/abrupt"],
      ],
    );
    const text = describeForecast(forecast).join("\n");
    assert.match(text, /no preStop hook: Deployment default\/abrupt \(add a preStop sleep/);
    assert.match(text, /Down while their only ready pod moves: .*default\/single.*set drain.surgeReplicas/);
  });

  it("leave out what `surgeReplicas` saves, and name the Deployments that it cannot help", async () => {
    const { down, notSurged } = (await forecastOf({ surgeReplicas: true })).estimated;
    assert.deepEqual(
      [down, notSurged],
      [["Deployment default/recreated", "StatefulSet default/database"], ["Deployment default/recreated"]],
    );
  });
});
