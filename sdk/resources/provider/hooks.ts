/** What the providers that Pulumi has stored load by name. The names here must never change. */
import { claimHooksOf } from "./claim-hooks.js";
import { classKind } from "./class-hooks.js";
import { hooksOf } from "./lifecycle.js";
import { poolKind } from "./pool-hooks.js";

export const NodePool = hooksOf(poolKind);
export const NodePoolClaim = claimHooksOf(poolKind);
export const ComputeClass = hooksOf(classKind);
export const ComputeClassClaim = claimHooksOf(classKind);
