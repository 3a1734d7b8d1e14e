/** An error whose message is written for the user, and is shown without a stack trace. */
export class UserError extends Error {}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

export const NO_IMPORT =
  "cannot be imported. To take over running nodes, declare a NodePool with `adopt: { nodeSelector }` and run `pulumi up`. " +
  "To take one over from another stack, declare it and run `pulumi up` with its name in NODEPOOLS_TAKE_OVER";
