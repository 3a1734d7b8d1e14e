/** What a forecast takes for granted about the parts of a cluster that the simulator does not play. */
import { isOperatorPdb } from "../engine/termination/blockers.js";
import { idOf } from "../engine/model/cluster-view.js";
import { futureNode } from "../engine/scheduling/future-node.js";
import type { Observation } from "../engine/context.js";
import { ReconcileContext } from "../engine/context.js";
import { type DrainContext, isProtected, localVolumesOf } from "../engine/workloads/pod-classes.js";
import { preDrainAnnotationsOf } from "../engine/nodes/hooks.js";
import { isDaemonOrStatic } from "../engine/workloads/pods.js";
import type { Node } from "../engine/model/cluster.js";
import { copyView } from "./control-plane.js";
import type { Simulator } from "./simulator.js";

/** A copy of the cluster in which protected work on these nodes has ended, and operators have let their pods go. */
export function withWaitsOver(context: DrainContext, nodes: readonly Node[]) {
  const view = copyView(context.view);
  for (const budget of view.pdbs.all()) if (isOperatorPdb(context, budget)) view.pdbs.remove(idOf(budget));
  for (const pod of nodes.flatMap(({ name }) => view.pods.by("node", name))) {
    const ends = isProtected(context, pod) && !isDaemonOrStatic(pod) && !localVolumesOf(view, pod).length;
    if (ends) view.pods.remove(pod.uid);
  }
  for (const node of nodes) {
    const held = preDrainAnnotationsOf(node);
    const kept = Object.entries(node.annotations).filter(([key]) => !held.includes(key));
    if (held.length) view.nodes.put({ ...node, annotations: Object.fromEntries(kept) });
  }
  return view;
}

/** New nodes get the labels and resources that agents have given the pool's real ones. */
export function modelNewNodes(
  sim: Simulator,
  pool: Pick<Observation, "pool" | "spec" | "sealed" | "view" | "machines" | "catalogue">,
) {
  const memory = { outcomes: new Map(), timers: new Map() };
  const rest = { ownerId: "", record: undefined, ledger: new Map(), peers: [], memory, now: 0, seed: "" };
  const context = new ReconcileContext({ ...pool, ...rest });
  sim.cloud.behave(({ zone, name, revision }) =>
    revision === pool.spec.revision ? { like: futureNode(context, zone, name) } : undefined,
  );
}
