/** What the providers that Pulumi has stored load by name. The names here must never change. */
export { classHooks as ComputeClass } from "./class-hooks.js";
export { poolHooks as NodePool } from "./pool-hooks.js";
