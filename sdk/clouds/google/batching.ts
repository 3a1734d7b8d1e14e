import { setTimeout as sleep } from "node:timers/promises";

/**
 * Makes one call for all the callers that have come since the last one began, so no caller gets an answer that is older
 * than its question. After a call, the next waits for `pauseAfter` its result.
 */
export function batched<Item, Result>(
  call: (items: Item[]) => Promise<Result>,
  pauseAfter: (result: Result) => number,
) {
  let next: { items: Item[]; result: Promise<Result> } | undefined;
  let ready: Promise<unknown> = Promise.resolve();
  let notBefore = 0;

  async function run(items: Item[], earlier: Promise<unknown>) {
    await earlier;
    await sleep(Math.max(0, notBefore - performance.now()));
    next = undefined;
    const result = await call(items);
    notBefore = performance.now() + pauseAfter(result);
    return result;
  }

  return (item: Item): Promise<Result> => {
    if (!next) {
      const items: Item[] = [];
      next = { items, result: run(items, ready) };
      ready = next.result.catch(() => undefined);
    }
    next.items.push(item);
    return next.result;
  };
}
