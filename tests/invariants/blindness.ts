/** What a runner cannot see is not thereby gone: a failed read, a late list and a silent zone remove nothing. */
import type { V1Node } from "@kubernetes/client-node";
import type { Invariant } from "./model/invariant.js";
import { cordons } from "./model/node-history.js";
import { isCordoned, isUnreachable, nameOf } from "./model/objects.js";
import type { PoolHistory } from "./model/pool-history.js";

/** Kubernetes' node controller calls a zone unhealthy from this share of its nodes, and more than two of them. */
const UNHEALTHY_ZONE = { share: 0.55, nodes: 3 };

export const blindness: Invariant = ({ world, history, breach }) => {
  function isInOutage(pool: PoolHistory, zone: string) {
    const nodes = pool.nodes(zone);
    const isSilent = (node: V1Node) =>
      isUnreachable(node) && !isCordoned(node) && !history.hasJustFailed(node) && world.machineOf(node)?.running;
    const silent = nodes.filter((node) => isSilent(node) && history.of(node).proven).length;
    return silent >= UNHEALTHY_ZONE.nodes && silent >= UNHEALTHY_ZONE.share * nodes.length;
  }

  return {
    onRequest({ what, removes, blind }) {
      if (removes && blind) breach("blindness", `${what} was sent while the watches were disconnected`);
    },
    onAct(act, pool) {
      const node = act.kind === "createMachine" ? undefined : act.node;
      const machine = node && world.machineOf(node);
      if (!node || !machine?.running) return;
      if (act.kind === "deleteNode") breach("blindness", `node ${nameOf(node)} was deleted while its machine runs`);
      const begins = cordons(act) || (act.kind === "deleteMachine" && !isCordoned(node));
      if (
        begins &&
        history.of(node).proven &&
        pool.wishes.zones.includes(machine.zone) &&
        isInOutage(pool, machine.zone)
      )
        breach("blindness", `${nameOf(node)} was taken while most of ${machine.zone} is unreachable`);
    },
  };
};
