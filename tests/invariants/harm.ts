/** A rollout succeeds, and blue is deleted, only once each workload that it moved is as ready as it was. */
import type { V1Pod } from "@kubernetes/client-node";
import type { Invariant } from "./model/invariant.js";
import { isLive, isReady, nameOf } from "./model/objects.js";
import { isService, waitsForLostVolume } from "./model/pods.js";
import type { PoolHistory } from "./model/pool-history.js";

const ROLLING = [
  "Surging",
  "CreatingGreen",
  "CordoningBlue",
  "WaitingToDrain",
  "DrainingBlue",
  "Soaking",
  "DeletingBlue",
];

export const harm: Invariant = ({ world, history, breach }) => {
  /** By pool and workload: one of the pods that the rollout has moved. */
  const moved = new Map<PoolHistory, Map<string, V1Pod>>();
  /** Rollouts in which `force` and a lower size have allowed pods to be stranded. */
  const stranding = new Set<PoolHistory>();

  function judge(pool: PoolHistory, moment: string) {
    for (const [key, sample] of stranding.has(pool) ? [] : (moved.get(pool) ?? [])) {
      const workload = world.workloadOf(sample);
      const pods = world.podsOf(key);
      if (!workload || (!workload.spec && !pods.length)) continue;
      const unseen = history.unseenBy(pool.name).filter((it) => it.workload === key && it.wasReady).length;
      const [ready, owed] = [pods.filter(history.seemsReady).length + unseen, pool.owedTo(workload)];
      const lost = pods.filter((pod) => waitsForLostVolume(world, pod)).length;
      // An ordered StatefulSet makes no further pod while one waits.
      if (ready + lost >= owed || (lost && workload.kind === "StatefulSet")) continue;
      breach("harm", `${moment} while ${key} has ${ready} ready pods, of ${owed} at the start`);
    }
  }

  return {
    onAct(act, pool) {
      if (!ROLLING.includes(pool.phase ?? "") || act.kind === "createMachine" || !act.node) return;
      const machine = world.machineOf(act.node);
      if (!machine?.running || !isReady(act.node)) return;
      if (pool.wishes.force && pool.isShrinking(machine.zone)) stranding.add(pool);
      const pods = "pod" in act ? [act.pod] : act.kind === "deleteMachine" ? world.podsOn(nameOf(act.node)) : [];
      for (const pod of pods.filter((it) => isLive(it) && isService(world, pool.wishes, it)))
        moved.set(pool, (moved.get(pool) ?? new Map()).set(world.workloadOf(pod)?.key ?? "", pod));
    },
    onPoolChange(pool, before) {
      const was = before?.status?.phase ?? "";
      if (was === pool.phase) return;
      // The cloud may have taken all of blue already, and then nothing is left to keep.
      const hasBlue = pool.machines().some((it) => it.running && it.revision !== pool.resource.spec.revision);
      if (pool.phase === "DeletingBlue" && hasBlue) judge(pool, "the deletion of blue has begun");
      if (ROLLING.includes(pool.phase ?? "")) return;
      if (pool.phase === "Ready" && ROLLING.includes(was)) judge(pool, "the rollout has succeeded");
      moved.delete(pool);
      stranding.delete(pool);
    },
  };
};
