/** A view's upgrade settings, as sdk/spec reads them. */
import { z } from "zod";
import { upgradeSettings } from "../sdk/spec/upgrade.js";
import { faultsOf, parsed } from "./unknowns.js";
import type { View } from "./views.js";

export const withUpgrade = z.object({ upgradeSettings: upgradeSettings.prefault({}) });

export const upgradeFaults = ({ props }: View) => faultsOf(withUpgrade, { upgradeSettings: props.upgradeSettings });

/** Undefined while they are invalid or partly unknown. */
export const upgradeOf = ({ props }: View) => parsed(upgradeSettings, props.upgradeSettings ?? {});
