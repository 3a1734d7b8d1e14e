/** Installs and removes the policies through which pods ask for a compute class. */
import { setTimeout as delay } from "node:timers/promises";
import type { V1Pod } from "@kubernetes/client-node";
import { SECOND } from "../spec/duration.js";
import { GROUP, Label, NAMESPACE } from "../spec/names.js";
import { policiesOf, type Policy, tolerationOf } from "./admission-policies.js";
import { ignoring, KubeClient } from "./client.js";
import { CUSTOM_KINDS, MANAGED, OWN_VERSION, pathOf } from "./kinds.js";
import type { Source } from "./kubeconfig.js";

const API = "admissionregistration.k8s.io";
const VERSIONS = ["v1", "v1beta1", "v1alpha1"];
/** The API server reloads its policies every second, and has no status that says when it has. */
const RELOAD = { poll: 100, within: 5 * SECOND };

type Kind = Policy["kind"];
/** Why policies of a kind are not in place. */
export type Gaps = Partial<Record<Kind, "unserved" | "forbidden">>;

const pluralOf = (kind: string) => `${kind.toLowerCase().replace(/y$/, "ie")}s`;

export class Admission {
  private readonly client: KubeClient;

  constructor(
    { kubeconfig, context }: Source,
    private readonly name: string,
  ) {
    this.client = new KubeClient({ kubeconfig, context });
  }

  /** Resolves once the policies act, so that what depends on the class finds them. `uid` is the class's. */
  async install(uid: string): Promise<Gaps> {
    const owner = { apiVersion: `${GROUP}/${OWN_VERSION}`, kind: CUSTOM_KINDS.classes.kind, name: this.name, uid };
    const { objects, gaps } = await this.objects([owner]);
    for (const { kind, path, body } of objects) {
      if (!gaps[kind] && !(await this.client.apply(path, body).catch(ignoring(403)))) gaps[kind] = "forbidden";
    }
    const deadline = Date.now() + RELOAD.within;
    while (Date.now() < deadline && (await this.isLoading(gaps))) await delay(RELOAD.poll);
    return gaps;
  }

  /** Whether `install` would put back something that has gone. */
  async isIncomplete(): Promise<boolean> {
    for (const { path, body } of (await this.objects()).objects) {
      if (await this.client.find(path).catch(ignoring(403))) continue;
      if (await this.client.apply(path, body, { dryRun: "All" }).catch(ignoring(403))) return true;
    }
    return false;
  }

  /** What we have no right to delete goes with its owner, the class. */
  async remove() {
    for (const { path } of (await this.objects()).objects.reverse())
      await this.client.delete(path).catch(ignoring(403, 404));
  }

  /** For a pod that is older than the policies. False if it has gone, or may not be changed. */
  async tolerate(pod: { namespace: string; name: string; uid: string }): Promise<boolean> {
    const path = pathOf("pods", pod);
    const patch = ({ spec }: V1Pod) =>
      this.client.patch(path, {
        metadata: { uid: pod.uid },
        spec: { tolerations: [...(spec?.tolerations ?? []), tolerationOf(this.name)] },
      });
    const patched = this.client.get<V1Pod>(path).then(patch);
    return Boolean(await patched.catch(ignoring(400, 403, 404, 409, 422)));
  }

  close = () => this.client.close();

  /** Each policy and its binding, in the newest version that the cluster serves. */
  private async objects(ownerReferences?: object[]) {
    const served = await Promise.all(
      VERSIONS.map((version) => this.client.find<{ resources: { kind: string }[] }>(`/apis/${API}/${version}`)),
    );
    const gaps: Gaps = {};
    const objects = policiesOf(this.name).flatMap(({ kind, name, spec, binding }) => {
      const version = VERSIONS.find((_, at) => served[at]?.resources.some((it) => it.kind === kind));
      if (!version) {
        gaps[kind] = "unserved";
        return [];
      }
      const metadata = { name, labels: MANAGED, ownerReferences };
      return Object.entries({ [kind]: spec, [`${kind}Binding`]: { policyName: name, ...binding } }).map(
        ([part, spec]) => ({
          kind,
          path: `/apis/${API}/${version}/${pluralOf(part)}/${name}`,
          body: { apiVersion: `${API}/${version}`, kind: part, metadata, spec },
        }),
      );
    });
    return { objects, gaps };
  }

  /** Tries pods in a dry run. A refusal for some other reason tells nothing, so it ends the wait. */
  private async isLoading(gaps: Gaps): Promise<boolean> {
    const tryPod = (selector: object) =>
      this.client
        .request<V1Pod>("POST", pathOf("pods", { namespace: NAMESPACE }), {
          query: { dryRun: "All" },
          body: {
            metadata: { name: "admission-probe" },
            spec: {
              nodeSelector: { [Label.computeClass]: this.name, ...selector },
              containers: [{ name: "probe", image: "none" }],
            },
          },
        })
        .catch(ignoring(400, 403, 422, 500));
    if (!gaps.ValidatingAdmissionPolicy && (await tryPod({ [Label.spot]: "true" }))) return true;
    const pod = gaps.MutatingAdmissionPolicy ? undefined : await tryPod({});
    return pod !== undefined && !pod.spec?.tolerations?.some(({ key }) => key === Label.computeClass);
  }
}

export async function withAdmission<T>(source: Source & { name: string }, work: (admission: Admission) => Promise<T>) {
  const admission = new Admission(source, source.name);
  return work(admission).finally(admission.close);
}

/** What the user must do by hand, for each kind of policy that is missing. */
export function describeGaps(name: string, gaps: Gaps): string[] {
  const instead: Record<Kind, string> = {
    MutatingAdmissionPolicy:
      `a namespace's default class has no effect, and no toleration is added. Give each pod ` +
      `nodeSelector: ${JSON.stringify({ [Label.computeClass]: name })} and tolerations: ${JSON.stringify([tolerationOf(name)])}`,
    ValidatingAdmissionPolicy: `conflicting selectors are not rejected. Keep ${Label.spot} and ${Label.machineFamily} out of the selectors of the class's pods`,
  };
  return (Object.keys(gaps) as Kind[]).map((kind) => {
    const cause = gaps[kind] === "unserved" ? "The cluster does not serve" : "The kubeconfig's user may not write a";
    return `${cause} ${kind}, so ${instead[kind]}`;
  });
}
