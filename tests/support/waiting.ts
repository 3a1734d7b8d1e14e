import { EventEmitter, on } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubeClient, KubeObject, Query } from "../../sdk/kubernetes/client.js";
import { inform } from "../../sdk/kubernetes/informer.js";
import { defer } from "./cleanup.js";

type Truthy<T> = Exclude<T, false | 0 | "" | null | undefined>;

/** Ends a wait with its test, so that a test that has timed out leaves nothing running. */
function untilTestEnds() {
  const ending = new AbortController();
  defer(() => ending.abort());
  return ending.signal;
}

/** Lets a test wait for a condition that is checked after each change. */
export class Changes {
  private readonly emitter = new EventEmitter().setMaxListeners(0);
  count = 0;

  notify = () => {
    this.count++;
    this.emitter.emit("change");
  };

  async until<T>(check: () => T): Promise<Truthy<T>> {
    const changes = on(this.emitter, "change", { signal: untilTestEnds() });
    try {
      for (let result; ; await changes.next()) if ((result = check())) return result as Truthy<T>;
    } finally {
      await changes.return?.();
    }
  }
}

/** Watches a collection until `check` gives something truthy for its objects. */
export async function watchUntil<Raw extends KubeObject, T>(
  client: KubeClient,
  path: string,
  query: Query,
  check: (objects: Raw[]) => T,
): Promise<Truthy<T>> {
  const changes = new Changes();
  const informer = await inform(client, { path, query, convert: (raw: Raw) => raw, onChange: changes.notify });
  return changes.until(() => check(informer.all())).finally(informer.close);
}

/** Asks again and again. Only for what offers no watch: processes, and the cloud. */
export async function eventually<T>(check: () => T | Promise<T>): Promise<Truthy<T>> {
  const signal = untilTestEnds();
  for (let result; ; await sleep(50, undefined, { signal })) if ((result = await check())) return result as Truthy<T>;
}
