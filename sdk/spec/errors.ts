/** An error whose message is written for the user, and is shown without a stack trace. */
export class UserError extends Error {}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
