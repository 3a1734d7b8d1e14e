import assert from "node:assert/strict";
import { runManager } from "../../sdk/runtime/run/manager.js";
import { HOUR, MINUTE } from "../../sdk/spec/duration.js";
import { Annotation, Label } from "../../sdk/spec/names.js";
import { ClassScene } from "../support/class-scene.js";
import { A, B, Scene } from "../support/scene.js";
import { service } from "../support/service.js";
import { configured, cordoned, first, NEW } from "../support/shorthand.js";

type Runner = ReturnType<Scene["runner"]>;
/** Brings a world to the moment before the work, and says how to start a runner on it. */
type Story = () => Promise<{ scene: Scene; start(): Runner }>;

async function serving(...args: Parameters<typeof Scene.ready>) {
  const scene = await Scene.ready({ nodeCount: 2, ...args[0] });
  await scene.app("api", 3);
  return scene;
}

const updating =
  (
    before: Parameters<typeof serving>[0],
    change: Parameters<Scene["startUp"]>[0],
    prepare?: (scene: Scene) => unknown,
  ): Story =>
  async () => {
    const scene = await serving(before);
    await prepare?.(scene);
    return { scene, start: () => scene.startUp(change) };
  };

const blueGreen = (blueGreenSettings: object) => ({
  upgradeSettings: { strategy: "BLUE_GREEN" as const, blueGreenSettings },
});

async function abandonUpgrade(scene: Scene, midway: () => unknown) {
  const up = scene.startUp(NEW);
  await scene.sim.until(midway);
  up.kill();
}

async function servedClass(soldOut: boolean) {
  const priorities = [{ machineType: "n2-standard-4" }, { machineType: "n2d-standard-4" }];
  const batch = new ClassScene({ priorities, activeMigration: { optimizeRulePriority: true } });
  if (soldOut) batch.sim.cloud.stock("n2", 0);
  batch.ask("job", 4);
  batch.sim.addBudget({ name: "job" });
  return batch;
}

const once = (scene: Scene) => () =>
  scene.runner("cli", (session) => runManager(session, scene.supervisor, { once: true }));

const STORIES: Record<string, Story> = {
  "a create": async () => {
    const scene = new Scene({ nodeCount: 1, nodeLocations: [A, B] });
    return { scene, start: () => scene.startUp() };
  },
  "a surge": updating({ nodeCount: 3, upgradeSettings: { maxSurge: 1, maxUnavailable: 1 } }, NEW),
  "a surge that deletes first": updating({ upgradeSettings: { maxSurge: 0, maxUnavailable: 1 } }, NEW),
  "a surge into spare room": updating({ nodeCount: 4, upgradeSettings: { maxUnavailable: "auto" } }, NEW),
  "blue-green": updating(blueGreen({ nodePoolSoakDuration: "60s" }), NEW),
  "autoscaled blue-green": updating(
    {
      nodeCount: undefined,
      autoscaling: { minNodeCount: 2, maxNodeCount: 2 },
      ...blueGreen({ autoscaledRolloutPolicy: { waitForDrainDuration: "60s" } }),
    },
    NEW,
  ),
  "a short-lived upgrade": async () => {
    const scene = await serving(configured({ flexStart: true, maxRunDuration: "1h" }));
    await scene.up(NEW);
    await scene.sim.advance(HOUR);
    return { scene, start: once(scene) };
  },
  "the rollback of a surge": updating({}, { version: "1.33.1" }, (scene) =>
    abandonUpgrade(scene, () => scene.status.done === 1),
  ),
  "the rollback of blue-green": updating(blueGreen({}), { version: "1.33.1" }, (scene) =>
    abandonUpgrade(scene, () => scene.status.phase === "Soaking"),
  ),
  "a recycle": updating({}, {}, (scene) => scene.sim.annotate(first(scene.names), { [Annotation.recycle]: "true" })),
  "a fallback": updating(
    { fallback: [{ machineFamily: "c3" }, { machineFamily: "n2d" }] },
    { nodeCount: 3 },
    ({ sim }) => {
      for (const family of ["n2", "c3"]) sim.cloud.stock(family, 0);
    },
  ),
  "a scale-down": updating({ nodeCount: 3 }, { nodeCount: 2 }),
  "a deletion": async () => {
    const scene = await Scene.ready({ nodeCount: 2 });
    return { scene, start: () => scene.startDestroy() };
  },
  "a surge with hooks and notifications": async () => {
    const { http, post } = service();
    const hooks = {
      beforeDrain: [{ http }, { cronJob: "kafka/move" }],
      afterDrain: [{ http }],
      afterReady: [{ http }],
    };
    const scene = await Scene.ready({ nodeCount: 2 }, { post });
    await scene.app("api", 3);
    return { scene, start: () => scene.startUp({ ...NEW, hooks, notify: http }) };
  },
  "a surge whose held node has been let go": updating({ nodeCount: 3 }, NEW, async (scene) => {
    const node = first(scene.names);
    await scene.commandNode("hold", node);
    await scene.failingUp(NEW);
    await scene.commandNode("unhold", node);
  }),
  "two pools in order": async () => {
    const scene = await Scene.ready({ nodeCount: 1 });
    const second = await Scene.ready({ name: "data", nodeCount: 1, after: ["web"], detach: true }, { sim: scene.sim });
    await abandonUpgrade(scene, () => scene.machines.length > 1);
    await second.up(NEW);
    return { scene, start: once(scene) };
  },
  "an adoption": async () => {
    const scene = await (await serving({ nodeCount: 3 })).successor();
    return { scene, start: () => scene.startUp() };
  },
  "an adoption that rolls": async () => {
    const scene = await (await serving({})).successor(NEW);
    return { scene, start: () => scene.startUp() };
  },
  "an abandonment": async () => {
    const scene = await serving({ nodeCount: 3 });
    return { scene, start: () => scene.startAbandon() };
  },
  "a class's fallback": async () => {
    const batch = await servedClass(true);
    return { scene: batch.scene, start: () => batch.startUp() };
  },
  "a consolidation": async () => {
    const batch = await servedClass(false);
    await batch.up();
    batch.sim.scale("job", 2);
    await batch.scene.once();
    await batch.sim.advance(11 * MINUTE);
    return { scene: batch.scene, start: once(batch.scene) };
  },
  "a migration": async () => {
    const batch = await servedClass(true);
    await batch.up();
    batch.sim.cloud.stock("n2", 100);
    await batch.sim.advance(10 * MINUTE);
    return { scene: batch.scene, start: once(batch.scene) };
  },
};

/** All that should be the same however the work was interrupted. */
async function endOf({ sim, failures }: Scene) {
  await sim.advance(2 * MINUTE);
  return {
    machines: sim.cloud.machines
      .map(({ zone, machineType, revision, node, owner }) =>
        [zone, machineType, revision, Boolean(node), owner.pool].join(" "),
      )
      .sort(),
    nodes: sim.view.nodes
      .all()
      .map(({ version, unschedulable, taints, labels }) =>
        [version, unschedulable, taints.length, labels[Label.pool]].join(" "),
      )
      .sort(),
    unready: sim.view.pods.all().filter((pod) => !pod.ready).length,
    pools: [...sim.pools.keys()].sort(),
    secrets: [...sim.plane.secrets.all.keys()].sort(),
    tokens: sim.plane.tokens.outstanding(),
    failures,
  };
}

/** Kills the runner at its nth side effect. Renewing a lease and writing an Event change nothing that matters. */
function crashAt(runner: Runner, nth: number, when: "before" | "after") {
  let count = 0;
  runner.connection.intercept(async ({ writes, port, method }, proceed) => {
    const counts = writes && method !== "emit" && !(port === "leases" && method === "replaceSpec");
    if (!counts || ++count !== nth) return proceed();
    // The effect takes place as the call is made, and the reply is never heard.
    const reply = when === "after" ? proceed().catch(() => undefined) : undefined;
    runner.kill();
    return reply;
  });
  return () => count;
}

describe("a runner that is killed before or after any one side effect", () => {
  let points = 0;
  after(() => console.log(`      ${points} crash points`));

  for (const [name, story] of Object.entries(STORIES)) {
    it(`leaves ${name} for the next to bring to the same end`, async () => {
      const whole = await story();
      const runner = whole.start();
      const effects = crashAt(runner, Infinity, "before");
      await whole.scene.sim.run(runner.done, 3 * HOUR);
      const expected = await endOf(whole.scene);
      assert.ok(effects() > 5, "the story does too little");
      assert.deepEqual([expected.unready, expected.tokens, expected.failures, cordoned(whole.scene)], [0, [], [], []]);

      for (let nth = 1; nth <= effects(); nth++) {
        for (const when of ["before", "after"] as const) {
          const { scene, start } = await story();
          const doomed = start();
          crashAt(doomed, nth, when);
          await scene.sim.run(Promise.race([doomed.connection.killed, doomed.done]), 3 * HOUR);
          await scene.sim.run(start().done, 3 * HOUR);
          const end = await endOf(scene);
          assert.deepEqual(
            end,
            expected,
            [`killed ${when} effect ${nth}: ${JSON.stringify({ end, expected })}`, ...scene.sim.lastLines(60)].join(
              "\n",
            ),
          );
          points++;
        }
      }
    });
  }
});
