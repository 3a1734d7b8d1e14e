import semver from "semver";
import { versionOf } from "./convert/values.js";

/** The reply to `/version`. */
export interface VersionInfo {
  gitVersion: string;
  emulationMajor?: string;
  emulationMinor?: string;
}

/** An API server can emulate an older minor version than its binary's, and nodes must not be newer than that. */
export function effectiveVersion({ gitVersion, emulationMajor, emulationMinor }: VersionInfo): string {
  const binary = semver.coerce(gitVersion);
  const emulated = emulationMajor && emulationMinor && semver.coerce(`${emulationMajor}.${emulationMinor}`);
  return emulated && emulated.minor !== binary?.minor ? emulated.version : versionOf(gitVersion);
}
