/** `nodepools check`. */
import { readCluster, type Source } from "../kubernetes/index.js";
import { plural } from "../runtime/status/messages.js";
import { some } from "../runtime/status/pod-messages.js";
import { checkDrain, type DrainCheck, type Finding } from "../simulator/drain-check.js";
import { formatDuration } from "../spec/duration.js";
import { UserError } from "../spec/errors.js";
import { isControlPlane } from "../spec/names.js";

const HEADINGS: Record<Finding["severity"], string> = {
  blocker: "Blocks the drain",
  dataLoss: "Loses data",
  outage: "Goes down",
  workCut: "Is cut short",
  wait: "Holds its node",
  droppedRequests: "May drop requests",
  pace: "Sets the pace",
};

/** `--json` has them all. */
const SHOWN_UNDER_A_HEADING = 20;

function render({ nodes, pods, findings, estimate }: DrainCheck): string {
  const sections = [...Map.groupBy(findings, ({ severity }) => severity)].map(([severity, all]) => {
    const lines = all
      .slice(0, SHOWN_UNDER_A_HEADING)
      .map(({ subjects, problem, remedy }) => `  ${some(subjects)}: ${problem}\n    Remedy: ${remedy}`);
    const more =
      all.length > SHOWN_UNDER_A_HEADING
        ? [`  And ${all.length - SHOWN_UNDER_A_HEADING} more, which --json lists`]
        : [];
    return [`${HEADINGS[severity]}:`, ...lines, ...more].join("\n");
  });
  return [
    `Checked ${plural(nodes, "node")} and the ${plural(pods, "pod")} that would move.`,
    ...(sections.length ? sections : ["Nothing would block a drain, and nothing would be hurt."]),
    `Replacing them one at a time would take about ${formatDuration(estimate.duration)}, if a machine boots in ${formatDuration(estimate.boot)} and nothing blocks.`,
  ].join("\n\n");
}

export async function check({ selector, json, ...source }: Source & { selector?: string; json?: boolean }) {
  const { view, selected } = await readCluster(source, selector);
  const nodes = view.nodes.all().filter((node) => (selected ? selected.has(node.name) : !isControlPlane(node.labels)));
  if (selector && !nodes.length)
    throw new UserError(`No node matches ${selector}. \`kubectl get nodes --show-labels\` lists their labels`);
  const result = checkDrain(view, nodes);
  if (result.findings.some(({ severity }) => severity === "blocker")) process.exitCode = 1;
  console.log(json ? JSON.stringify(result, undefined, 2) : render(result));
}
