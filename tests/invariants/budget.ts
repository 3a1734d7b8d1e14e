/** Per zone, no more machines than size + maxSurge, and no fewer usable nodes than size − maxUnavailable. */
import type { V1Node } from "@kubernetes/client-node";
import type { Invariant } from "./model/invariant.js";
import { cordons } from "./model/node-history.js";
import { isCordoned, isReady, isRequested, nameOf, RECYCLE } from "./model/objects.js";
import { isService } from "./model/pods.js";
import type { PoolHistory } from "./model/pool-history.js";

export const budget: Invariant = ({ world, history, breach }) => {
  function judgeCeiling(pool: PoolHistory, name: string, zone: string) {
    const size = pool.sizeOf(zone).most;
    const surges = pool.asked.map((it) => (it.blueGreen ? Math.max(size, 1) : it.maxSurge));
    // A recycle has its own setting for whether the new machine comes first.
    const isRecycling = pool.nodes(zone).some((node) => isRequested(node, RECYCLE));
    const addsFirst = isRecycling && pool.asked.some((it) => !it.recycleDeletesFirst);
    const most = size + Math.max(...surges, addsFirst ? 1 : 0);
    const count = pool.machines(zone).length + 1;
    if (count > most) breach("ceiling", `${name} makes ${count} machines in ${zone}, over ${most}`);
  }

  function mayBeUnavailable(pool: PoolHistory, node: V1Node) {
    const podsHaveRoom = () =>
      world
        .podsOn(nameOf(node))
        .every((pod) => !isReady(pod) || !isService(world, pool.wishes, pod) || history.hasPlace(pod));
    const allowances = pool.asked.map((it) => {
      // Green grows from nothing, once all of blue is cordoned.
      if (it.autoscaledBlueGreen) return Infinity;
      if (it.maxUnavailableWithRoom && podsHaveRoom()) return it.maxUnavailableWithRoom;
      return Math.max(it.maxUnavailable, it.recycleDeletesFirst && isRequested(node, RECYCLE) ? 1 : 0);
    });
    return Math.max(...allowances);
  }

  /** `failedSince`: nodes that have failed from then on are not missing through our doing. */
  function judgeFloor(pool: PoolHistory, node: V1Node, zone: string, failedSince: number) {
    const counts = (other: V1Node) => {
      const { since, othersMarks } = history.of(other);
      return pool.isUsable(other) || othersMarks.has("cordon") || (!isReady(other) && since >= failedSince);
    };
    const left = pool.nodes(zone).filter((other) => other !== node && counts(other)).length;
    const size = pool.sizeOf(zone).least;
    if (left >= size) return;
    const fewest = size - mayBeUnavailable(pool, node);
    if (left < fewest)
      breach("floor", `taking ${nameOf(node)} leaves ${left} usable nodes in ${zone}, under ${fewest}`);
  }

  return {
    onAct(act, pool) {
      if (act.kind === "createMachine") return judgeCeiling(pool, act.machine.name, act.machine.zone);
      const { node } = act;
      const machine = node && world.machineOf(node);
      const removes = act.kind === "deleteMachine" || act.kind === "deleteNode";
      if (!node || !machine?.running || !(removes || cordons(act))) return;
      if (pool.isUsable(node)) {
        // A rollback and a recycle swap one node for another, and a release lowers the size with it. Nodes that were
        // down already are not their doing.
        const swaps = pool.phase === "RollingBack" || isRequested(node, RECYCLE) || pool.isReleased(machine);
        judgeFloor(pool, node, machine.zone, swaps ? -Infinity : world.now() - world.lag);
      } else if (removes && pool.phase === "DeletingBlue" && isCordoned(node) && isReady(node)) {
        judgeFloor(pool, node, machine.zone, pool.phaseSince - world.lag);
      }
    },
  };
};
