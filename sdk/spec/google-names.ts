/** What the names of Google's zones and machine types say. The engine asks its pool's catalogue instead. */
import type { Shape } from "./shape.js";

export const GOOGLE_ZONE = /^[a-z][a-z0-9]*(-[a-z0-9]+){1,4}$/;
export const GOOGLE_MACHINE_TYPE = /^[a-z][-a-z0-9]{0,62}$/;
export const GOOGLE_FAMILY = /^[a-z][a-z0-9]{0,9}$/;

export const regionOf = (zone: string) => zone.slice(0, zone.lastIndexOf("-"));

export const familyOf = (machineType: string) => machineType.replace(/-.*/, "");

const ARM_FAMILIES = new Set(["a4x", "c4a", "e4a", "n4a", "t2a"]);

export const archOf = (machineType: string): Shape["arch"] =>
  ARM_FAMILIES.has(familyOf(machineType)) ? "arm64" : "amd64";
