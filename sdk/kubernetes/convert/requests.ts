/** What the scheduler reserves for a pod, after `PodRequests` in k8s.io/component-helpers. */
import type {
  V1Container,
  V1ContainerStatus,
  V1PodSpec,
  V1PodStatus,
  V1ResourceRequirements,
} from "@kubernetes/client-node";
import type { Resources } from "../../spec/shape.js";
import { toResources } from "./values.js";

const combine = (operation: (a: number, b: number) => number) => (a: Resources, b: Resources) => {
  const result = { ...a };
  for (const [name, amount] of Object.entries(b)) result[name] = operation(result[name] ?? 0, amount);
  return result;
};
const sum = combine((a, b) => a + b);
const max = combine(Math.max);

export const isSidecar = (initContainer: V1Container) => initContainer.restartPolicy === "Always";

/** A limit stands in for a missing request. The API server fills that in for pods, but not for templates. */
const requested = ({ limits, requests }: V1ResourceRequirements = {}) => toResources({ ...limits, ...requests });

/** The pod's own `resources` and `allocatedResources` are newer than the generated types. */
type PodStatus = V1PodStatus & Pick<V1ContainerStatus, "resources" | "allocatedResources">;

/** The kubelet will never grant this resize. Before 1.33 it said so in `resize`. */
const isInfeasible = ({ conditions = [], resize }: PodStatus) =>
  resize === "Infeasible" || conditions.some((it) => it.type === "PodResizePending" && it.reason === "Infeasible");

const isPodLevel = (resource: string) => /^(cpu$|memory$|hugepages-)/.test(resource);

export function requestsOf(spec: V1PodSpec, status: PodStatus = {}): Resources {
  const statuses = [...(status.containerStatuses ?? []), ...(status.initContainerStatuses ?? [])];

  /** During a resize in place, a container or a pod holds the larger of what it has and what it may yet be given. */
  function held(wanted: Resources, actual: Pick<PodStatus, "resources" | "allocatedResources"> = {}) {
    const has = max(toResources(actual.resources?.requests), toResources(actual.allocatedResources));
    return Object.keys(has).length && isInfeasible(status) ? has : max(wanted, has);
  }

  function needs({ name, resources }: V1Container) {
    const actual = statuses.find((it) => it.name === name);
    return held(requested(resources), actual);
  }

  let sidecars: Resources = {};
  let starting: Resources = {};
  for (const container of spec.initContainers ?? []) {
    const total = sum(sidecars, needs(container));
    starting = max(starting, total);
    if (isSidecar(container)) sidecars = total;
  }
  const containers = max(starting, spec.containers.map(needs).reduce(sum, sidecars));
  const own = spec.resources?.requests ? held(toResources(spec.resources.requests), status) : {};
  const podLevel = Object.fromEntries(Object.entries(own).filter(([resource]) => isPodLevel(resource)));
  const pod = { ...toResources(spec.resources?.limits), ...containers, ...podLevel };
  return sum(pod, toResources(spec.overhead));
}
