/** Nodes that drain together share their budgets, so the choice of nodes decides how soon each is empty. */
import type { Pdb } from "../../model/cluster.js";
import { countOf, type PoolMember } from "../../model/pool-member.js";
import { disruptionsAtOnce } from "../../termination/blockers.js";
import { livePodsToDrain } from "../../workloads/pod-classes.js";
import { isBlocked, placeInLine, type Step } from "./strategy.js";

/** A wider choice gains little, and each node's pods must be looked at. */
const CHOICES = 30;

/** The line, with the `count` nodes first whose pods would queue least behind those that are being drained. */
export function quickestFirst({ context, rollout }: Step, line: PoolMember[], count: number): PoolMember[] {
  const [first] = line;
  if (!first || count <= 0 || !rollout.verified) return line;
  const end = line
    .slice(0, CHOICES)
    .findIndex((it) => placeInLine(rollout, it) !== placeInLine(rollout, first) || isBlocked(context, it));
  const pdbsOn = ({ node }: PoolMember) => livePodsToDrain(context, node).flatMap((pod) => context.view.pdbsOf(pod));
  const choices = new Map(line.slice(0, end < 0 ? CHOICES : end).map((member) => [member, pdbsOn(member)]));
  const queues = new Map<Pdb, number>();
  function enqueue(pdbs: Pdb[]) {
    for (const pdb of pdbs) queues.set(pdb, (queues.get(pdb) ?? 0) + 1);
  }
  /** The rounds of evictions until the node's last pod has gone, and those of all its pods together. */
  function delayOf(pdbs: Pdb[]) {
    const rounds = pdbs.map((pdb, index) => {
      const place = (queues.get(pdb) ?? 0) + countOf(pdbs.slice(0, index + 1), (it) => it === pdb);
      return Math.ceil(place / disruptionsAtOnce(pdb));
    });
    return { longest: Math.max(0, ...rounds), total: rounds.reduce((a, b) => a + b, 0) };
  }

  for (const member of context.members) if (member.termination) enqueue(pdbsOn(member));
  const chosen: PoolMember[] = [];
  while (chosen.length < count) {
    const delays = [...choices].map(([member, pdbs]) => ({ member, pdbs, ...delayOf(pdbs) }));
    const [best] = delays.sort((a, b) => a.longest - b.longest || a.total - b.total);
    if (!best) break;
    chosen.push(best.member);
    choices.delete(best.member);
    enqueue(best.pdbs);
  }
  return [...new Set([...chosen, ...line])];
}
