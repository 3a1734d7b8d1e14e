import { googleCatalogue, shapes } from "../clouds/google/catalogue.js";
import { MINUTE, SECOND } from "../spec/duration.js";

/** Times are in milliseconds. */
export const DEFAULTS = {
  /** From the request for a machine until its node is Ready. */
  boot: MINUTE,
  /** The first part of `boot`, after which the cloud answers the request. */
  provision: 5 * SECOND,
  /** From the request to delete a machine until it is gone. */
  teardown: 10 * SECOND,
  /** From binding until ready. */
  podStart: 10 * SECOND,
  /** From deletion until gone, unless the grace period ends first. */
  podStop: 5 * SECOND,
  /** Before each call of a port takes effect. */
  latency: 0,
  /** The control plane's. */
  version: "1.34.3",
  /** The machine types that the cloud sells in every zone, and what is known of them. */
  shapes,
  catalogue: googleCatalogue,
  /** The fields of a compute class that the cloud takes. */
  honours: [] as string[],
  /** Nobody looks into a forecast's run, so its documents are not copied as they would be over the wire. */
  isForecast: false,
  clusterId: "simulated-cluster",
  /** When virtual time begins: a Monday, at midnight UTC. */
  start: Date.UTC(2026, 0, 5),
};

export type Settings = typeof DEFAULTS;

/** How long the control plane takes over things, by default. */
export const KUBERNETES = {
  /** To notice that a kubelet is silent. */
  nodeGrace: 50 * SECOND,
  /** To evict pods from a node that is not Ready. */
  toleration: 5 * MINUTE,
  /** To collect the pods of a deleted node. */
  orphanedPods: MINUTE,
  /** To detach a volume that no kubelet unmounts. */
  forcedDetach: 6 * MINUTE,
  /** To return the budget that was spent on an eviction that did not happen. */
  disruptionTimeout: 2 * MINUTE,
  gracePeriod: 30 * SECOND,
};
