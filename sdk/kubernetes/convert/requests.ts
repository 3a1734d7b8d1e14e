/** What the scheduler reserves for a pod, after `PodRequests` in k8s.io/component-helpers. */
import type { V1Container, V1PodSpec, V1PodStatus, V1ResourceRequirements } from "@kubernetes/client-node";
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

export function requestsOf(spec: V1PodSpec, status: V1PodStatus = {}): Resources {
  const statuses = [...(status.containerStatuses ?? []), ...(status.initContainerStatuses ?? [])];

  /** While a container is resized in place, it holds the larger of what it has and what it asks for. */
  function needs({ name, resources }: V1Container) {
    const actual = statuses.find((it) => it.name === name);
    return [actual?.resources?.requests, actual?.allocatedResources].map(toResources).reduce(max, requested(resources));
  }

  let sidecars: Resources = {};
  let starting: Resources = {};
  for (const container of spec.initContainers ?? []) {
    const total = sum(sidecars, needs(container));
    starting = max(starting, total);
    if (isSidecar(container)) sidecars = total;
  }
  const containers = max(starting, spec.containers.map(needs).reduce(sum, sidecars));
  const pod = { ...toResources(spec.resources?.limits), ...containers, ...toResources(spec.resources?.requests) };
  return sum(pod, toResources(spec.overhead));
}
