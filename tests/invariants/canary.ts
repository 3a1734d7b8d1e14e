/** A bad revision costs at most the first batch's new machines, and at most one old node: none where it can surge. */
import type { Invariant } from "./model/invariant.js";
import { isCordoned, isLocal, isReady, isRequested, RECYCLE } from "./model/objects.js";
import { consentsToLoss, hasLocalData, isService, volumesOf } from "./model/pods.js";
import type { PoolHistory } from "./model/pool-history.js";
import type { Act, Machine } from "./model/world.js";

type Purchase = (Act & { kind: "createMachine" })["machine"];

/** What one try at a revision has spent. A `pulumi up` or a command starts another. */
interface Attempt {
  /** Nodes that were draining before it. */
  begun: Set<Machine | undefined>;
  oldDeleted: string[];
  badBought: Purchase[];
  hasMovedPod?: boolean;
}

export const canary: Invariant = ({ world, history, breach }) => {
  const attempts = new Map<PoolHistory, Attempt>();
  /** The names of running machines that a runner has deleted. One that the cloud refused or took back was not spent. */
  const spent = new Set<string>();

  /** Only a pod that worked before, and that can run on another node, can show that a revision breaks pods. */
  const hasWitness = (pool: PoolHistory) =>
    pool.pods().some((pod) => {
      const workload = isService(world, pool.wishes, pod) && world.workloadOf(pod);
      const mustStay = hasLocalData(world, pod) && !consentsToLoss(pool.wishes, pod);
      return workload && pool.owedTo(workload) > 0 && !mustStay && !volumesOf(world, pod).some(isLocal);
    });

  const neverJoins = ({ image = "" }: Purchase) => image.includes("never-joins");
  const isBad = (pool: PoolHistory, machine: Purchase) =>
    neverJoins(machine) || (Boolean(machine.image?.includes("breaks-pods")) && hasWitness(pool));

  function judgePurchase(pool: PoolHistory, attempt: Attempt, machine: Purchase) {
    if (pool.phase === "Creating" || pool.phase === "Ready" || !isBad(pool, machine)) return;
    const { name, zone, revision } = machine;
    const running = pool.machines(zone).filter((it) => it.running);
    const isPaidFor = (it: Purchase) =>
      it.zone === zone && (spent.has(it.name) || running.some((on) => on.name === it.name));
    const count = attempt.badBought.filter(isPaidFor).length + 1;
    attempt.badBought.push(machine);

    const size = pool.sizeOf(zone).most;
    const batch = Math.max(...pool.asked.map((it) => (it.blueGreen ? size : it.maxSurge + it.maxUnavailable)));
    const missing = Math.max(0, size - running.filter((it) => it.revision !== revision).length);
    if (count > batch + missing)
      breach("canary", `${name} is machine ${count} of a bad revision in ${zone}, for a batch of ${batch}`);
  }

  function noteDeletion(pool: PoolHistory, attempt: Attempt, { machine, node }: Act & { kind: "deleteMachine" }) {
    if (!machine.running || history.condemned.has(machine)) return;
    spent.add(machine.name);
    if (machine.revision === pool.wishes.revision || attempt.begun.has(machine) || isBad(pool, machine)) return;
    if (!node || !isReady(node) || isRequested(node, RECYCLE)) return;
    // Where every node with pods has been skipped, nothing can show what the revision does to pods.
    if (pool.wishes.skip && !attempt.hasMovedPod && !attempt.badBought.some(neverJoins)) return;
    const old = pool.machines(machine.zone).filter((it) => it.revision !== pool.wishes.revision);
    const kept = old.filter((it) => it !== machine && !history.condemned.has(it)).length;
    if (kept < pool.sizeOf(machine.zone).least) attempt.oldDeleted.push(machine.name);
  }

  return {
    onPoolChange(pool, before) {
      const { attempt, revision, command } = pool.resource.spec;
      const goesOn = before?.spec.attempt === attempt && before?.spec.command?.id === command?.id;
      if (before?.spec.revision === revision && goesOn) return;
      const begun = new Set(pool.nodes().filter(isCordoned).map(world.machineOf));
      attempts.set(pool, { begun, oldDeleted: [], badBought: [] });
    },
    onAct(act, pool) {
      const attempt = attempts.get(pool);
      if (attempt && act.kind === "createMachine") judgePurchase(pool, attempt, act.machine);
      if (attempt && act.kind === "deleteMachine") noteDeletion(pool, attempt, act);
      if (attempt && act.kind === "evictPod" && isService(world, pool.wishes, act.pod)) attempt.hasMovedPod = true;
      const allowed = pool.asked.some((it) => !it.blueGreen && !it.maxSurge) ? 1 : 0;
      if (attempt?.badBought.length && attempt.oldDeleted.length > allowed)
        breach("canary", `a bad revision has cost the old machines ${attempt.oldDeleted.splice(0).join(", ")}`);
    },
  };
};
