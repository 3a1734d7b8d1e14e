/** `nodepools recycle`, `hold`, `unhold` and `force`. */
import { commandNodes } from "../runtime/pool/operations.js";
import type { Source } from "../kubernetes/index.js";
import { withCluster } from "../runner.js";
import { isHeld } from "../runtime/status/overview.js";
import { leaseAndSecretName } from "../runtime/pool/resource.js";
import { UserError } from "../spec/errors.js";
import { Annotation, Label } from "../spec/names.js";

const OUTCOMES = {
  recycle: "will be recycled",
  hold: "is held",
  unhold: "is no longer held",
  force: "will be replaced, and its pods deleted whatever their budgets say",
};

export function command(
  verb: keyof typeof OUTCOMES,
  given: string[],
  options: Source & { json?: boolean; reason?: string },
) {
  return withCluster(options, async (cluster) => {
    const all = new Map((await cluster.nodes()).map((node) => [node.name, node]));
    const names = [...new Set(given.map((name) => name.replace(/^nodes?\//, "")))];
    const faults = names.flatMap((name) => {
      if (!all.has(name)) return `There is no node ${name}`;
      return all.get(name)?.annotations[Annotation.admitted]
        ? []
        : `Node ${name} is not an established node of a pool, so nothing would replace it`;
    });
    if (faults.length) throw new UserError(`${faults.join(". ")}. No node was annotated`);

    const nodes = names.flatMap((name) => all.get(name) ?? []);
    if (verb !== "recycle") await commandNodes(cluster, nodes, verb, options.reason);
    else for (const node of nodes) await cluster.patchNode(node, { annotations: { [Annotation.recycle]: "true" } });
    const lease = await cluster.leases
      .get(leaseAndSecretName(nodes[0]?.labels[Label.pool] ?? ""))
      .catch(() => undefined);
    const runner = isHeld(lease, cluster.now());
    if (options.json) return console.log(JSON.stringify({ nodes: names, runner }));
    for (const name of names) console.log(`${name} ${OUTCOMES[verb]}.`);
    if (!runner && verb !== "hold")
      console.log("No runner is present. `nodepools run --once` or `pulumi up` does the work.");
  });
}
