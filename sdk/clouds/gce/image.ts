import { archOf } from "../../spec/google-names.js";

export const defaultImageOf = (machineType: string) =>
  `projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-${archOf(machineType)}`;
