/** A healthy machine goes only for a cause, and only a change to the machines themselves makes a new revision. */
import { isDeepStrictEqual } from "node:util";
import type { V1Node } from "@kubernetes/client-node";
import type { Invariant } from "./model/invariant.js";
import { cordons } from "./model/node-history.js";
import { isRequested, nameOf, RECYCLE } from "./model/objects.js";
import type { PoolHistory } from "./model/pool-history.js";
import type { Applied, Machine } from "./model/world.js";

const IN_PLACE = ["labels", "taints", "startupTaints"];

function machineFieldsOf({ name, version, nodeConfig, networkConfig, maxPodsPerNode }: Applied["program"]) {
  const machine = Object.entries(nodeConfig).filter(([field]) => !IN_PLACE.includes(field));
  return { name, version, networkConfig, maxPodsPerNode, ...Object.fromEntries(machine) };
}

export const noChange: Invariant = ({ world, history, breach }) => {
  const programs: Applied[] = [];

  function hasCause(pool: PoolHistory, machine: Machine, node: V1Node) {
    const isOutdated = pool.asked.some((it) => it.revision !== machine.revision);
    if (isOutdated || pool.phase === "RollingBack" || pool.phase === "RolledBack") return true;
    if (isRequested(node, RECYCLE) || pool.isReleased(machine)) return true;
    const standing = pool.machines(machine.zone).filter((it) => !history.condemned.has(it));
    return standing.length > pool.sizeOf(machine.zone).least;
  }

  return {
    onAct(act, pool) {
      const node = act.kind === "deleteMachine" || (act.kind === "patchNode" && cordons(act)) ? act.node : undefined;
      const machine = node && world.machineOf(node);
      if (node && machine?.running && pool.isUsable(node) && !hasCause(pool, machine, node))
        breach("cause", `${nameOf(node)} is healthy, current and wanted, and was taken`);
    },
    onApplied(applied) {
      const fields = machineFieldsOf(applied.program);
      const same = programs.find(({ program }) => isDeepStrictEqual(machineFieldsOf(program), fields));
      if (!same) programs.push(applied);
      else if (same.revision !== applied.revision)
        breach("cause", `the machines of ${fields.name} are as they were, and have a new revision`);
    },
  };
};
