/** One seeded storm: a random pool, a stretch of random faults, edits and commands, and then calm. */
import assert from "node:assert/strict";
import { asPool } from "../../sdk/runtime/pool/resource.js";
import { SECOND } from "../../sdk/spec/duration.js";
import { Annotation } from "../../sdk/spec/names.js";
import type { PoolInput } from "../../sdk/spec/pool.js";
import { VERBS } from "../../sdk/spec/stored.js";
import { A, B, Scene } from "../support/scene.js";
import { service } from "../support/service.js";
import { assertSettled, configured, times } from "../support/shorthand.js";
import { randomFrom, VERSIONS, weatherOver } from "./weather.js";

/** A decision takes a few calls to be recorded. */
const SEEN_WITHIN = 3 * SECOND;

const SETTINGS: PoolInput["upgradeSettings"][] = [
  { maxSurge: 1 },
  { maxSurge: 2, maxUnavailable: 1 },
  { maxSurge: 0, maxUnavailable: 1 },
  { maxSurge: 1, maxUnavailable: "auto", maxParallel: 3 },
  {
    strategy: "BLUE_GREEN",
    blueGreenSettings: { nodePoolSoakDuration: "2m", standardRolloutPolicy: { batchNodeCount: 2 } },
  },
];

/** Its rollouts may begin only while the first pool is Ready on the revision that it is asked for, or just was. */
function poolAfter({ sim, input }: Scene) {
  const taints = [{ key: "reserved", value: "true", effect: "NO_SCHEDULE" as const }];
  const later = new Scene({ name: "later", nodeCount: 1, after: [input.name], ...configured({ taints }) }, { sim });
  let [readyAt, begun] = [-Infinity, ""];
  sim.onStep(() => {
    const [first, second] = [input.name, "later"].map((name) => asPool(sim.pools.get(name)));
    if (first?.status?.phase === "Ready" && first.status.record.target === first.spec.revision)
      readyAt = sim.clock.now();
    const { rollout, phase } = second?.status?.record ?? {};
    if (!rollout?.begun || phase === "RollingBack" || String(rollout.startedAt) === begun) return;
    begun = String(rollout.startedAt);
    assert.ok(sim.clock.now() - readyAt <= SEEN_WITHIN, "the later pool has begun to roll first");
  });
  return later;
}

export async function storm(seed: number) {
  const random = randomFrom(seed);
  const { between, pick } = random;
  const upgradeSettings = pick(SETTINGS);
  // Every fourth storm has hooks that often refuse, and an operator who holds and forces nodes.
  const isAttended = seed % 4 === 0;
  const own = service(() => between(0, 2) === 0);
  const each = [{ http: own.http }];
  const scene = new Scene(
    {
      nodeLocations: pick([[A], [A, B]]),
      nodeCount: between(2, 4),
      upgradeSettings,
      recycleDeletesFirst: upgradeSettings?.maxSurge === 0,
      fallback: pick([[], [{ machineFamily: "n2d" }]]),
      health: { stableFor: pick(["0s", "30s"]) },
      ...(isAttended && { hooks: { beforeDrain: each, afterDrain: each, afterReady: each }, notify: own.http }),
    },
    { latency: pick([0, 20, 400]), post: own.post },
  );
  const { sim } = scene;
  // Every fourth one has a second pool, which must roll after the first.
  const later = seed % 4 === 2 ? poolAfter(scene) : undefined;
  const { start, blow, recover, told } = weatherOver(scene, random);
  const hasPassed = (node?: string) => own.accepted.some((it) => it.node === node && it.hook === "beforeDrain");
  sim.onEffect((effect) => {
    if (isAttended && effect.kind === "evict")
      assert.ok(hasPassed(effect.pod.node), `${effect.pod.name} left before its hook`);
  });
  const hold = (value: string | null, names: string[]) => {
    for (const name of names) sim.annotate(name, { [Annotation.doNotDisrupt]: value });
  };
  const anyNode = () => (scene.names.length ? [pick(scene.names)] : []);
  const updates = new Map<Scene, ReturnType<Scene["runner"]>>();
  /** Pulumi's stack lock lets one update run at a time. */
  const update = (pool: Scene, changes: Partial<PoolInput>) => {
    updates.get(pool)?.kill();
    const up = start(pool.startUp(changes));
    updates.set(pool, up);
    return up;
  };
  const edit = (changes: Partial<PoolInput>) => {
    if (later && changes.version) update(later, { version: changes.version });
    return update(scene, changes);
  };

  try {
    await scene.up();
    await later?.up();
    await scene.app("api", between(2, 6));
    await scene.app("db", 2, { kind: "StatefulSet" });
    sim.deploy({ name: "plain", replicas: 2 });
    edit({ version: pick(VERSIONS.slice(1)) });
    await blow({
      "a new version": () => edit({ version: pick(VERSIONS) }),
      "another new version": () => edit({ version: pick(VERSIONS) }),
      growth: () => edit({ nodeCount: (scene.input.nodeCount ?? 0) + 1 }),
      "a command": () => start(scene.startCommand(pick(VERBS))),
      ...(isAttended && {
        "a hold": () => hold("true", anyNode()),
        "a forced node": () => anyNode().map((name) => scene.commandNode("force", name)),
      }),
    });
    if (isAttended) hold(null, scene.names);
    await recover(() => edit({}));
    assertSettled(scene, times((scene.input.nodeCount ?? 0) * scene.input.nodeLocations.length, scene.input.version));
    if (!later) return;
    await recover(() => update(later, {}));
    assertSettled(later, [later.input.version]);
  } catch (error) {
    throw told(`Storm ${seed}, with ${JSON.stringify(upgradeSettings)}`, error);
  }
}
