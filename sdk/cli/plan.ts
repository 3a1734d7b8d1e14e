/** `nodepools plan`. */
import { writeFileSync } from "node:fs";
import { catalogueFor, marketFor } from "../clouds/index.js";
import type { Source } from "../kubernetes/index.js";
import { driversInEnvironment, withCluster } from "../runner.js";
import { skewOf } from "../spec/skew.js";
import { classSnapshotOf, describeClassForecast, forecastClass } from "../simulator/class-forecast.js";
import { describeForecast } from "../simulator/describe-forecast.js";
import { forecast, type Snapshot } from "../simulator/forecast.js";
import { snapshotOf } from "../simulator/snapshot.js";
import { UserError } from "../spec/errors.js";
import { Label } from "../spec/names.js";
import { templateSchema } from "../spec/node-config.js";
import { parse } from "../spec/parse.js";
import { digest } from "../spec/revision.js";
import { pack, type StoredSpec } from "../spec/stored.js";
import { drawPage, drawText } from "./picture.js";

export interface PlanOptions extends Source {
  json?: boolean;
  html?: string;
  nodeVersion?: string;
  machineType?: string;
  strategy?: string;
  maxSurge?: string;
  maxUnavailable?: string;
}

const numeric = (text: string) => (/^\d+$/.test(text) ? Number(text) : text);

function settingsFor({ doc }: Snapshot, { strategy, maxSurge, maxUnavailable }: PlanOptions) {
  const { settings } = doc.spec;
  const own = settings.upgradeSettings ?? {};
  const wanted = strategy?.toUpperCase().replace("-", "_") ?? ((maxSurge ?? maxUnavailable) ? "SURGE" : own.strategy);
  // One strategy's settings are an error with another.
  const kept = (wanted ?? "SURGE") === (own.strategy ?? "SURGE") ? own : { maxParallel: own.maxParallel };
  const upgradeSettings = {
    ...kept,
    strategy: wanted,
    ...(maxSurge && { maxSurge: numeric(maxSurge) }),
    ...(maxUnavailable && {
      maxUnavailable: numeric(maxUnavailable),
      ...(maxUnavailable !== "auto" && { headroom: undefined }),
    }),
  };
  return { ...settings, upgradeSettings } as StoredSpec["settings"];
}

function versionFor({ nodeVersion }: PlanOptions, own: string, clusterVersion: string) {
  const { version } = parse(templateSchema.pick({ version: true }), { version: nodeVersion ?? own }, "The change");
  const skew = version !== own && skewOf(version, clusterVersion);
  if (skew) throw new UserError(`--node-version ${skew}`);
  return version;
}

async function planClass(name: string, options: PlanOptions) {
  const { machineType, strategy, maxSurge, maxUnavailable, html } = options;
  if (machineType ?? strategy ?? maxSurge ?? maxUnavailable ?? html)
    throw new UserError(`${name} is a compute class, for which plan takes only --node-version and --json`);
  const snapshot = await withCluster(options, (cluster) =>
    classSnapshotOf(cluster, name, (...pool) => marketFor(...pool, driversInEnvironment())),
  );
  const { doc, sealed, clusterVersion } = snapshot;
  const spec = { ...doc.spec, version: versionFor(options, doc.spec.version, clusterVersion) };
  const result = await forecastClass(snapshot, { spec, sealed });
  if (result.stop?.isCertain) process.exitCode = 1;
  console.log(options.json ? JSON.stringify(result, undefined, 2) : describeClassForecast(result).join("\n"));
}

/** A name means the pool, if there is one. `class/NAME` always means the class. */
export async function plan(name: string, options: PlanOptions) {
  if (name.startsWith("class/")) return planClass(name.slice("class/".length), options);
  const isClass = await withCluster(
    options,
    async ({ pools, classes }) => !(await pools.get(name)) && classes.get(name),
  );
  return isClass ? planClass(name, options) : planPool(name, options);
}

async function planPool(name: string, options: PlanOptions) {
  const snapshot = await withCluster(options, (cluster) =>
    snapshotOf(cluster, name, { catalogueFor: (...pool) => catalogueFor(...pool, driversInEnvironment()) }),
  );
  const { doc, sealed, view } = snapshot;
  const own = sealed.templates[doc.spec.revision];
  if (!own) throw new UserError(`The Secret of pool ${name} is outdated, and \`pulumi up\` writes it`);
  const version = versionFor(options, own.version, snapshot.clusterVersion);
  const { machineType = own.nodeConfig.machineType } = options;
  parse(templateSchema, { version, nodeConfig: { machineType } }, "The change");

  let parts = pack(
    { ...own, version, nodeConfig: { ...own.nodeConfig, machineType } },
    settingsFor(snapshot, options),
    sealed,
  );
  const outdated = view.nodes.by("pool", name).some(({ labels }) => labels[Label.revision] !== parts.spec.revision);
  const imagined = !outdated && !doc.status?.record.rollout;
  // With nothing to roll, the question is what the next upgrade would take. Any other revision answers it.
  if (imagined) {
    const revision = `imagined-${digest(parts.spec.revision, 6)}`;
    parts = {
      spec: { ...parts.spec, revision },
      sealed: {
        ...parts.sealed,
        templates: { [revision]: { ...own, nodeConfig: { ...own.nodeConfig, metadata: { revision } } } },
      },
    };
  }

  const result = await forecast(snapshot, parts);
  if (imagined) result.certain.changes = [];
  const notes = [
    ...(imagined ? [`Nothing is waiting to roll. If every node of ${name} were replaced:`] : []),
    ...describeForecast(result),
  ];
  const { timeline: rows, machines, startedAt: from } = result;
  const picture = {
    title: `Forecast for pool ${name}`,
    notes,
    rows,
    machines,
    from,
    to: from + result.estimated.duration,
  };
  if (result.certain.stop) process.exitCode = 1;
  if (options.html) writeFileSync(options.html, drawPage(picture));
  if (options.json) return console.log(JSON.stringify({ ...result, imagined }, undefined, 2));
  console.log([notes.join("\n"), ...(rows.length ? [drawText(picture)] : [])].join("\n\n"));
}
