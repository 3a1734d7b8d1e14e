/** `nodepools history`. */
import type { Source } from "../kubernetes/index.js";
import { printable } from "../manifests/problems.js";
import { withCluster } from "../runner.js";
import { findPool } from "../runtime/pool/store.js";
import type { HistoryEntry } from "../runtime/status/history.js";
import { timeOf } from "../runtime/status/messages.js";
import { table } from "./table.js";

const whatOf = ({ text, reason, pods, event, from }: HistoryEntry) =>
  [text, event === "started" && from && `, from ${from}`, reason && `: "${reason}"`, pods && `: ${pods.join(", ")}`]
    .filter(Boolean)
    .join("");

export async function history(pool: string, options: Source & { json?: boolean }) {
  const entries = (await withCluster(options, (cluster) => findPool(cluster, pool))).status?.history ?? [];
  if (options.json) return console.log(JSON.stringify(entries, undefined, 2));
  const rows = entries.map((entry) => [timeOf(entry.at), entry.by ?? "", whatOf(entry)].map(printable));
  console.log(
    rows.length ? table([["TIME", "WHO", "WHAT"], ...rows]) : `Pool ${pool} has had no rollout and no command.`,
  );
}
