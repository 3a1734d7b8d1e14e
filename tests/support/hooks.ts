/** Mocha loads this before any test. */
import { cleanUp } from "./cleanup.js";
import { stopSharedSandbox } from "./sandbox.js";

export const mochaHooks = { afterEach: cleanUp };

export const mochaGlobalTeardown = () => cleanUp().finally(stopSharedSandbox);

// So that the `exit` listeners, which end what the tests have started, run then too.
process.once("SIGTERM", () => process.exit(143));
