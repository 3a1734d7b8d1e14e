/** Runs a hook's Job. All that runs is what the user's own CronJob holds. */
import type { V1Container, V1CronJob, V1Job } from "@kubernetes/client-node";
import type { HookAnswer } from "../engine/model/actions.js";
import type { Cluster } from "../runtime/ports.js";
import { DAY, HOUR, SECOND } from "../spec/duration.js";
import { ignoring, type KubeClient } from "./client.js";
import { pathOf } from "./kinds.js";

/** A Job that went as soon as it had finished would be run again and again. */
const KEPT = { byDefault: DAY / SECOND, atLeast: HOUR / SECOND };

function jobOf({ metadata, spec }: V1CronJob, name: string, variables: Record<string, string>) {
  const { metadata: given, spec: job } = spec?.jobTemplate ?? {};
  const pod = job?.template.spec;
  const env = Object.entries(variables).map(([name, value]) => ({ name, value }));
  // Ours come first, so that the container's own can refer to them.
  const withEnv = (it: V1Container) => ({
    ...it,
    env: [...env, ...(it.env ?? []).filter(({ name }) => !Object.hasOwn(variables, name))],
  });
  const containers = { containers: pod?.containers.map(withEnv), initContainers: pod?.initContainers?.map(withEnv) };
  const owner = { apiVersion: "batch/v1", kind: "CronJob", name: metadata?.name, uid: metadata?.uid };
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name, labels: given?.labels, annotations: given?.annotations, ownerReferences: [owner] },
    spec: {
      ...job,
      ttlSecondsAfterFinished: Math.max(job?.ttlSecondsAfterFinished ?? KEPT.byDefault, KEPT.atLeast),
      template: { ...job?.template, spec: { ...pod, ...containers } },
    },
  };
}

export async function runCronJob(
  client: KubeClient,
  ...[cronJob, id, env]: Parameters<Cluster["runCronJob"]>
): Promise<HookAnswer> {
  const { namespace } = cronJob;
  const name = `${cronJob.name}-${id}`;
  const job = await client.find<V1Job>(pathOf("jobs", { namespace, name }));
  if (!job) {
    const source = await client.find<V1CronJob>(pathOf("cronjobs", cronJob));
    const title = `CronJob ${namespace}/${cronJob.name}`;
    // The same update may be about to create it.
    if (!source) return { state: "pending", detail: `there is no ${title}` };
    if (!source.spec?.suspend) return { state: "failed", detail: `${title} must have \`suspend: true\`` };
    await client.post(pathOf("jobs", { namespace }), jobOf(source, name, env)).catch(ignoring(409));
  }
  const end = job?.status?.conditions?.find(
    ({ type, status }) => status === "True" && ["Complete", "Failed"].includes(type),
  );
  const title = `Job ${namespace}/${name}`;
  if (!end) return { state: "pending", detail: `${title} has not finished` };
  return { state: end.type === "Complete" ? "passed" : "failed", detail: `${title} has ended with ${end.reason}` };
}
