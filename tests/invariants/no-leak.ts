/** No machine is made or left that nothing knows of, and none is bought without end. */
import type { Invariant } from "./model/invariant.js";
import { createdAt } from "./model/node-history.js";
import { belongsToNode, idOf, isLive, isReleased, isUnschedulable, nameOf } from "./model/objects.js";
import type { PoolHistory } from "./model/pool-history.js";

/** A prediction may be wrong once for each kind of machine, and a class seldom has more kinds than this. */
const MOST_FUTILE_MACHINES = 10;

export const noLeak: Invariant = ({ world, breach }) => {
  /** The autoscaler's machines that are not known to have run a pod, by name, with when they were bought. */
  const idle = new Map<string, { boughtAt: number; joined: boolean }>();

  // GKE chooses all of an instance's name but its end.
  const isOnRecord = (pool: PoolHistory, name: string) =>
    JSON.stringify(pool.resource.status ?? "").includes(name.startsWith("gke-") ? `-${name.slice(-4)}"` : name);

  function noteUse(name: string) {
    const purchase = idle.get(name);
    if (purchase && world.node(name)) purchase.joined = true;
    if (world.podsOn(name).some((pod) => !belongsToNode(pod))) idle.delete(name);
  }

  function judgePurchase(name: string) {
    for (const bought of idle.keys()) noteUse(bought);
    const futile = [...idle.values()].filter((it) => it.joined);
    idle.set(name, { boughtAt: world.now(), joined: false });
    if (futile.length < MOST_FUTILE_MACHINES) return;
    for (const pod of world.pods().filter(isUnschedulable)) {
      const count = futile.filter(({ boughtAt }) => boughtAt >= createdAt(pod)).length;
      if (count >= MOST_FUTILE_MACHINES)
        breach("purchases", `${count} machines have not helped ${idOf(pod)}, and ${name} is next`);
    }
  }

  function leftoversOf(pool: PoolHistory) {
    const joined = new Set(pool.nodes().map(world.machineOf));
    const { nodeCount = Infinity, zones } = pool.wishes;
    const isOver = (zone: string) => pool.machines(zone).length > (zones.includes(zone) ? nodeCount : 0);
    return [
      ...pool.machines().flatMap((it) => (joined.has(it) && it.running ? [] : `machine ${it.name} serves no node`)),
      ...pool.nodes().flatMap((it) => (world.machineOf(it)?.exists ? [] : `node ${nameOf(it)} has no machine`)),
      ...[...new Set(pool.machines().map((it) => it.zone))].filter(isOver).map((it) => `${it} is over its size`),
      ...world.pods().flatMap((it) => (isReleased(it) && isLive(it) ? `pod ${idOf(it)} is still released` : [])),
      ...world
        .welcomeMachines()
        .filter((name) => name.replace(/-[^-]+-[^-]+$/, "") === pool.name)
        .map((name) => `the join token of ${name} still works`),
    ];
  }

  return {
    onAct(act, pool) {
      if (act.kind !== "createMachine")
        return act.node && idle.has(nameOf(act.node)) ? noteUse(nameOf(act.node)) : undefined;
      const { name } = act.machine;
      if (!isOnRecord(pool, name)) breach("intent", `${name} was created with no intent on record`);
      if (world.machines().some((it) => it.name === name)) breach("intent", `${name} exists in two zones`);
      if (pool.resource.spec.demand?.add) judgePurchase(name);
    },
    onPoolChange(pool) {
      for (const { name } of pool.machines().filter((it) => it.unreported))
        if (!isOnRecord(pool, name)) breach("intent", `${name} was forgotten with its outcome unknown`);
    },
    onOutcome({ command, result }, pool) {
      const abandoned = "deletionPolicy" in pool.resource.spec && pool.resource.spec.deletionPolicy === "ABANDON";
      const left = pool.machines().map((it) => it.name);
      if (command === "destroy" && result === "succeeded" && left.length && !abandoned)
        breach("leftover", `destroy has succeeded, and ${left.join(", ")} still exist`);
    },
    atRest(pool) {
      for (const leftover of leftoversOf(pool)) breach("leftover", leftover);
    },
  };
};
