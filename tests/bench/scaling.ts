/** How soon a compute class buys a machine, and how long one large decision takes. */
import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { autoscale, NO_MEMORY } from "../../sdk/engine/autoscaler/autoscale.js";
import { ClusterView } from "../../sdk/engine/model/cluster-view.js";
import type { Placement } from "../../sdk/engine/model/cluster.js";
import { GroupSource } from "../../sdk/runtime/class/inputs.js";
import { applyClass } from "../../sdk/runtime/class/operations.js";
import { asClass } from "../../sdk/runtime/class/resource.js";
import { SECOND } from "../../sdk/spec/duration.js";
import { Label } from "../../sdk/spec/names.js";
import { ClassScene } from "../support/class-scene.js";
import { defer } from "../support/cleanup.js";
import { controllerAccount } from "../support/controller.js";
import { testSandbox } from "../support/sandbox.js";
import { computeClass, poolStack, ZONES } from "../support/stack.js";
import { workloads } from "../support/workloads.js";
import { type Benchmark, type Measurement, median } from "./measurement.js";

const ROUNDS = 10;
const SOLD_OUT = ["n2d", "c2", "c2d", "c3", "c3d", "t2d", "e2"];
const PENDING = 5000;

const summary = (name: string, values: number[], target: number): Measurement[] => [
  { name: `${name}, median of ${values.length}`, value: median(values), unit: "ms", target },
  { name: `${name}, worst of ${values.length}`, value: Math.max(...values), unit: "ms", target },
];

/** Stands before the emulated cloud, whose history leaves out the creates that it refuses. */
async function timeCreates(cloud: string) {
  const creates: { askedAt: number; answeredAt: number }[] = [];
  const server = createServer((asked, answer) => {
    const { url = "", method, headers } = asked;
    const call = { askedAt: performance.now(), answeredAt: NaN };
    if (method === "POST" && /\/instances(\?|$)/.test(url)) creates.push(call);
    const onward = request(cloud, { path: url, method, headers }, (reply) => {
      call.answeredAt = performance.now();
      reply.pipe(answer.writeHead(reply.statusCode ?? 502, reply.headers));
    });
    asked.pipe(onward.on("error", () => answer.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  defer(() => server.close().closeAllConnections());
  return { creates, endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

/** Under the real controller and the real scheduler. */
export const scaling: Benchmark = async () => {
  const sandbox = await testSandbox();
  const { creates, endpoint } = await timeCreates(sandbox.cloud.endpoint);
  const cloud = { ...sandbox.cloud, endpoint };
  const stack = await poolStack(sandbox);
  stack.declare(
    computeClass("plenty", { cloud, priorities: [{ machineType: "n2-standard-4" }] }),
    computeClass("scarce", { cloud, priorities: [...SOLD_OUT, "n2"].map((machineFamily) => ({ machineFamily })) }),
  );
  await stack.up();
  for (const family of SOLD_OUT) await sandbox.stock(family, 0, { channel: "http" });
  await (await (await controllerAccount(sandbox, stack)).start()).line(/"Leading"/);

  /** Gives the creates that one pod, which needs a node to itself, has caused. */
  async function serve(name: string, asked: string) {
    const [earlier, sentAt] = [creates.length, performance.now()];
    const apps = workloads(sandbox.client);
    await apps.barePod(name, { requests: { cpu: "3" }, spec: { nodeSelector: { [Label.computeClass]: asked } } });
    await apps.ready(name, 1);
    return { sentAt, calls: creates.slice(earlier) };
  }

  const reactions: number[] = [];
  while (reactions.length < ROUNDS) {
    const { sentAt, calls } = await serve(`pod-${reactions.length}`, "plenty");
    reactions.push((calls[0]?.askedAt ?? NaN) - sentAt);
  }
  const { calls } = await serve("unlucky", "scarce");
  const fallbacks = calls.slice(1).map(({ askedAt }, at) => askedAt - (calls[at]?.answeredAt ?? NaN));
  return [
    ...summary("new pod to first create call", reactions, SECOND),
    ...summary("refusal to the next rule's create call", fallbacks, 100),
  ];
};

async function plan(apps: number, placementOf: (app: string) => Partial<Placement> = () => ({})) {
  const priorities = [{ machineFamily: "n2", spot: true }, { machineFamily: "n2" }, { machineFamily: "n2d" }];
  const world = new ClassScene({ priorities, nodeLocations: ZONES, limits: { cores: 100_000 } });
  const { sim, scene, input } = world;
  world.ask("app", PENDING);
  await sim.advance(SECOND);
  // Deploying thousands of apps one by one would have the simulator's scheduler retry every pod each time.
  const view = new ClusterView();
  for (const [at, pod] of sim.podsOf("app").entries()) {
    const index = at % apps;
    const app = `app-${index}`;
    const requests = { cpu: 100 + ((index * 37) % 1900), memory: (1 + (index % 16)) * 2 ** 28 };
    const placement = { ...pod.placement, requests, ...placementOf(app) };
    view.pods.put({ ...pod, labels: { app }, owner: { kind: "Deployment", name: app }, placement });
  }
  let took = NaN;
  const runner = scene.runner("pulumi", async (session) => {
    await applyClass(session, input, { owner: "bench" });
    const group = await new GroupSource(session, input.name).read(
      asClass(await session.cluster.classes.get(input.name)),
      [],
    );
    const start = performance.now();
    const pods = new Map(view.pods.all().map(({ uid }) => [uid, { seenAt: 0 }]));
    const { placings } = autoscale({ ...group, view, serves: () => true }, { ...NO_MEMORY, pods });
    if (placings.filter(({ node }) => node).length === PENDING) took = performance.now() - start;
  });
  await sim.run(runner.done);
  return took;
}

/** One call of `autoscale`, in which every pod gets a place. */
export const planning: Benchmark = async () => {
  const selectorOf = (app: string) => [{ key: "app", operator: "In" as const, values: [app] }];
  const spread = (app: string) => ({
    spread: [
      { selector: selectorOf(app), topologyKey: Label.zone, maxSkew: 1, honorAffinity: true, honorTaints: false },
    ],
  });
  const apart = (app: string) => ({
    podAntiAffinity: [{ selector: selectorOf(app), topologyKey: Label.hostname, namespaces: ["default"] }],
  });
  const cases = {
    "of 50 apps": await plan(50),
    "of as many apps": await plan(PENDING),
    "of 50 apps, spread over zones": await plan(50, spread),
    "of 50 apps, one to a node": await plan(50, apart),
  };
  return Object.entries(cases).map(([name, value]) => ({
    name: `${PENDING} pending pods ${name}`,
    value,
    unit: "ms",
    target: SECOND,
  }));
};
