import semver from "semver";
import { LIMITS } from "./limits.js";

const isGkeBuild = (version: string) => /-gke\.\d+$/.test(version);

/** A version with no suffix stands for any build of it. */
export const isBuildOf = (found: string, wanted: string) => found === wanted || found.startsWith(`${wanted}-`);

/** GKE's own rules, beside the lag: a bare version would mean another build from week to week. */
function gkeFault(version: string, controlPlane: string) {
  if (!isGkeBuild(version)) return `must name one of GKE's builds, such as "${controlPlane}" (given: "${version}")`;
  if (!semver.gt(version, controlPlane, true)) return undefined;
  return `must not be newer than the control plane's ${controlPlane} (given: "${version}"): upgrade the control plane first`;
}

/** Kubernetes' skew policy, which is about minor versions, or GKE's stricter one. */
export function skewOf(version: string, controlPlane: string): string | undefined {
  const [node, server] = [semver.coerce(version), semver.coerce(controlPlane)];
  if (!node || !server) return undefined;
  const isOnGke = isGkeBuild(controlPlane);
  const most = isOnGke ? LIMITS.gke.versionSkew : LIMITS.versionSkew;
  const lag = node.major === server.major ? server.minor - node.minor : -1;
  if (lag >= 0 && lag <= most) return isOnGke ? gkeFault(version, controlPlane) : undefined;
  const range = `${server.major}.${server.minor - most} to ${server.major}.${server.minor}`;
  return `must be ${range} for a control plane at ${controlPlane} (given: "${version}")${lag < 0 ? ": upgrade the control plane first" : ""}`;
}
