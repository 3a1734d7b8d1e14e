import { setTimeout as delay } from "node:timers/promises";

/** Resolves with the first truthy result. It gives up before mocha would, so that a failure leaves no loop running. */
export async function eventually<T>(probe: () => T | Promise<T>): Promise<NonNullable<T>> {
  const signal = AbortSignal.timeout(150_000);
  for (;;) {
    const result = await probe();
    if (result) return result;
    await delay(50, undefined, { signal });
  }
}
