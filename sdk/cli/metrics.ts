/** The controller's Prometheus metrics and health endpoints. */
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from "prom-client";
import type { Outcome } from "../engine/model/actions.js";
import type { Decision } from "../engine/reconcile.js";
import { isObstacle } from "../engine/termination/drain.js";
import type { ClassDoc } from "../runtime/class/resource.js";
import type { ClassCost } from "../runtime/status/class-cost.js";
import type { Session } from "../runtime/session.js";
import { needsPerson, type PoolDoc } from "../runtime/pool/resource.js";
import { SECOND } from "../spec/duration.js";

type Sample = [value: number, labels?: Record<string, string>];

export function createMetrics(sessionOf: () => Session | undefined) {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry });
  const blocked = new Map<string, number>();

  /** Read from the cluster at each scrape, so that a deleted pool or class leaves no series behind. */
  const gauge = (name: string, help: string, labelNames: string[], measure: () => Sample[]) =>
    new Gauge({
      name: `nodepools_${name}`,
      help,
      labelNames,
      registers,
      collect() {
        this.reset();
        for (const [value, labels = {}] of measure()) this.set(labels, value);
      },
    });
  const perPool = (name: string, help: string, labelNames: string[], measure: (doc: PoolDoc) => Sample) =>
    gauge(name, help, ["pool", ...labelNames], () =>
      [...((sessionOf()?.watch.pools.values() ?? []) as Iterable<PoolDoc>)].map((doc) => {
        const [value, labels] = measure(doc);
        return [value, { pool: doc.name, ...labels }];
      }),
    );
  const perClass = (name: string, help: string, labelNames: string[], measure: (cost: ClassCost) => Sample[]) =>
    gauge(`class_${name}`, help, ["class", ...labelNames], () =>
      [...((sessionOf()?.watch.classes.values() ?? []) as Iterable<ClassDoc>)].flatMap((doc) =>
        (doc.status?.cost ? measure(doc.status.cost) : []).map(([value, labels]): Sample => [
          value,
          { class: doc.name, ...labels },
        ]),
      ),
    );
  perClass("hourly_list_price", "What the class's nodes cost each hour, at list prices", [], ({ hourly }) => [
    [hourly],
  ]);
  perClass("spot_ratio", "The share of the list price on Spot machines", [], ({ spotShare }) => [[spotShare]]);
  perClass("waste_ratio", "The share of the list price that no pod requests", [], ({ wasteShare }) => [[wasteShare]]);
  perClass("rule_ratio", "The share of the list price on each rule", ["rule"], ({ rules }) =>
    rules.map(({ rule = "none", share }) => [share, { rule: String(rule) }]),
  );
  perPool("phase", "1 for the pool's current phase", ["phase"], ({ status }) => [
    1,
    { phase: status?.phase ?? "Creating" },
  ]);
  perPool("paused", "1 while the rollout is paused", [], ({ status }) => [status?.paused ? 1 : 0]);
  perPool("stuck", "1 while the pool needs a person", [], ({ status }) => [
    status?.record && needsPerson(status) ? 1 : 0,
  ]);
  perPool("blocked_drains", "Nodes whose drain a pod is holding up", [], ({ name }) => [blocked.get(name) ?? 0]);

  const leader = new Gauge({ name: "nodepools_leader", help: "1 while this controller leads", registers });
  const failures = new Counter({
    name: "nodepools_failures_total",
    help: "Actions that failed, by the cloud's kind of failure or else `cluster`",
    labelNames: ["pool", "action", "kind"],
    registers,
  });
  const reaction = new Histogram({
    name: "nodepools_reaction_seconds",
    help: "From seeing a change to starting the actions that it calls for",
    buckets: [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10],
    registers,
  });

  return {
    registry,
    onLead(leading: boolean) {
      leader.set(leading ? 1 : 0);
      blocked.clear();
    },
    onDecision(pool: string, { waits, actions }: Decision, delay: number) {
      const held = waits.filter(
        (it) => it.kind === "drainTimedOut" || (it.kind === "draining" && it.holds.some(isObstacle)),
      );
      blocked.set(pool, held.length);
      if (actions.size) reaction.observe(delay / SECOND);
    },
    onOutcome(pool: string, outcome: Outcome) {
      if (outcome.state === "failed")
        failures.inc({ pool, action: outcome.action.kind, kind: outcome.failure?.kind ?? "cluster" });
    },
  };
}

/** `/healthz` says that the process answers, since a restart would not bring an API server back. */
export async function serve(address: URL, registry: Registry, unreadiness: () => string | undefined) {
  async function answer({ url }: IncomingMessage, response: ServerResponse) {
    if (url === "/metrics") {
      response.writeHead(200, { "content-type": registry.contentType }).end(await registry.metrics());
    } else if (url === "/healthz" || url === "/readyz") {
      const trouble = url === "/readyz" ? unreadiness() : undefined;
      response.writeHead(trouble ? 503 : 200, { "content-type": "text/plain" }).end(`${trouble ?? "ok"}\n`);
    } else response.writeHead(404).end();
  }
  const server = createServer((request, response) => void answer(request, response));
  await once(server.listen(Number(address.port), address.hostname.replace(/^\[|\]$/g, "")), "listening");
  return server;
}
