/** What the autoscaler tells people: the class's status, and Events on the pods. */
import type { Scaling } from "../../engine/autoscaler/autoscale.js";
import type { Group } from "../../engine/autoscaler/group.js";
import type { Survey } from "../../engine/autoscaler/consolidate.js";
import type { ClassRecord } from "../../engine/autoscaler/record.js";
import type { Placing } from "../../engine/autoscaler/scale-up.js";
import { backoffFor } from "../../engine/provisioning/unavailable-offerings.js";
import type { Pod } from "../../engine/model/cluster.js";
import { Label } from "../../spec/names.js";
import { conditionsOf } from "../store/conditions.js";
import { costOf } from "./class-cost.js";
import { describePlacing, describeStay, describeSwap, RELEASES } from "./scaling-messages.js";
import { plural, timeOf } from "./messages.js";
import type { Session } from "../session.js";
import { type ClassDoc, classLabelOf, type ClassStatus } from "../class/resource.js";
import { asPools } from "../pool/resource.js";

const CONDITION_OF = { Ready: "Ready", Scaling: "Progressing", Stuck: "Degraded" } as const;

const DECISIONS_KEPT = 20;
const STAYS_KEPT = { reasons: 50, nodes: 20 };
/** Thousands of like pods need not each be told. */
const EVENTS_PER_DECISION = 50;

function misconfigurations({ watch }: Session, { name, settings, pools }: Group): string[] {
  const members = new Set(pools.map(({ pool }) => pool));
  const labelled = asPools(watch.pools.values())
    .filter((it) => it.status && classLabelOf(it) === name)
    .map((it) => it.name);
  const named = settings.priorities.flatMap((rule) => rule.nodepools ?? []);
  return [...new Set([...named, ...labelled])]
    .filter((pool) => name && !members.has(pool))
    .map((pool) =>
      watch.pools.has(pool)
        ? `Pool ${pool} is not used: it needs the label and the NoSchedule taint ${Label.computeClass}=${name}`
        : `Pool ${pool} does not exist`,
    );
}

function isRetry({ offer }: Placing, { backoffs }: ClassRecord): boolean {
  if (!offer) return false;
  const { catalogue, template } = offer.kind;
  return backoffFor(backoffs, { catalogue, zone: offer.zone, config: template.nodeConfig }) !== undefined;
}

function stayingIn({ view }: Group, { stays }: Survey): ClassStatus["staying"] {
  const present = [...stays].filter(([name]) => view.nodes.get(name));
  return [...Map.groupBy(present, ([, stay]) => describeStay(stay))]
    .map(([reason, nodes]) => ({
      reason,
      count: nodes.length,
      nodes: nodes
        .map(([name]) => name)
        .sort()
        .slice(0, STAYS_KEPT.nodes),
    }))
    .sort((a, b) => b.count - a.count || (a.reason < b.reason ? -1 : 1))
    .slice(0, STAYS_KEPT.reasons);
}

export class ScalingReport {
  /** What each pod that has no place was last told. */
  private told = new Map<string, string>();

  constructor(private readonly session: Session) {}

  of(doc: ClassDoc | undefined, group: Group, { record, memory, placings, reserves, swap, released, busy }: Scaling) {
    const classed = doc !== undefined;
    const added = new Map(
      placings.flatMap((it) => (it.offer ? [[it.node, describePlacing(it, classed)] as const] : [])),
    );
    const texts = new Map<unknown, string>();
    const unplaced = placings.flatMap((it) => {
      if (it.node) return [];
      texts.set(it.passedOver, texts.get(it.passedOver) ?? describePlacing(it, classed));
      return { pod: it.pod, text: texts.get(it.passedOver) ?? "" };
    });
    const served = placings.flatMap(({ pod, node }) => (added.has(node) ? { pod, text: added.get(node) ?? "" } : []));
    this.tell(served, "TriggeredScaleUp", false);
    this.tell(
      unplaced.filter(({ pod, text }) => this.told.get(pod.uid) !== text),
      "NotTriggerScaleUp",
      true,
    );
    this.told = new Map(unplaced.map(({ pod, text }) => [pod.uid, text]));

    const lines = [
      ...counted([...added.values()], "node"),
      ...counted(
        reserves.flatMap((it) => (it.offer ? `For ${it.field}: ${describePlacing(it, classed)}` : [])),
        "node",
      ),
      ...(swap ? [describeSwap(swap)] : []),
      ...released.map(({ node, why }) => `Removing ${node.name}, as ${RELEASES[why]}`),
    ];
    // A machine that is sold out is asked for again and again, which must not push the other decisions out.
    const retries = [...placings, ...reserves].flatMap((it) =>
      isRetry(it, record) ? describePlacing(it, classed) : [],
    );
    const earlier = (doc?.status?.decisions ?? []).filter(
      (line) => !retries.some((it) => line.includes(it.split(". ")[0] ?? "")),
    );
    const fatal = record.backoffs.find(({ failure, until }) => failure.scope === "all" && until > group.now);
    const notes = [
      ...(fatal
        ? [`No rule is tried after this refusal: ${fatal.failure.kind}, "${fatal.failure.message.slice(0, 300)}"`]
        : []),
      ...counted(
        unplaced.map(({ text }) => text),
        "pod",
      ).slice(0, 5),
      ...new Set(reserves.flatMap((it) => (it.node ? [] : `${it.field} is not met. ${describePlacing(it, classed)}`))),
      ...misconfigurations(this.session, group),
    ];
    const phase = busy ? "Scaling" : fatal ? "Stuck" : "Ready";
    const standing = {
      type: CONDITION_OF[phase],
      reason: phase,
      message: notes[0]?.slice(0, 1000) ?? "",
      observedGeneration: doc?.generation ?? 0,
    };
    const status: ClassStatus = {
      observedGeneration: standing.observedGeneration,
      conditions: conditionsOf(standing, doc?.status?.conditions, group.now),
      phase,
      nodes: group.pools.reduce((sum, pool) => sum + pool.nodes.length, 0),
      waiting: unplaced.length,
      message: standing.message,
      notes,
      decisions: [...earlier, ...lines.map((line) => `${timeOf(group.now)} ${line}`)].slice(-DECISIONS_KEPT),
      cost: costOf(group),
      staying: memory.survey ? stayingIn(group, memory.survey) : doc?.status?.staying,
      record,
    };
    return { status, lines };
  }

  private tell(news: { pod: Pod; text: string }[], reason: string, warning: boolean) {
    for (const { pod, text } of news.slice(0, EVENTS_PER_DECISION)) {
      const about = { kind: "Pod", name: pod.name, namespace: pod.namespace, uid: pod.uid } as const;
      void this.session.cluster.emit({ about, reason, message: text.slice(0, 1000), warning }).catch(() => undefined);
    }
  }
}

function counted(sentences: string[], noun: string): string[] {
  const counts = new Map<string, number>();
  for (const sentence of sentences) counts.set(sentence, (counts.get(sentence) ?? 0) + 1);
  return [...counts].map(([sentence, count]) => `${sentence} (${plural(count, noun)})`);
}
