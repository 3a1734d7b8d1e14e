import semver from "semver";
import { LIMITS } from "./limits.js";

/** Kubernetes' skew policy, which is about minor versions. */
export function skewOf(version: string, controlPlane: string): string | undefined {
  const [node, server] = [semver.coerce(version), semver.coerce(controlPlane)];
  if (!node || !server) return undefined;
  const lag = node.major === server.major ? server.minor - node.minor : -1;
  if (lag >= 0 && lag <= LIMITS.versionSkew) return undefined;
  const range = `${server.major}.${server.minor - LIMITS.versionSkew} to ${server.major}.${server.minor}`;
  return `must be ${range} for a control plane at ${controlPlane} (given: "${version}")${lag < 0 ? ": upgrade the control plane first" : ""}`;
}
