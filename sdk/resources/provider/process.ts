/** What the process that runs our hooks can learn of the `pulumi` that started it. */
import { type EventEmitter, setMaxListeners } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http2";

const CANCEL = "/pulumirpc.ResourceProvider/Cancel";

const stopped = new AbortController();
let orphaned = false;
let listening = false;

/** After `kill -9` of `pulumi` this process lives on, and the end of its stdin is the only sign. */
function onOrphaned(callback: () => void) {
  for (const stream of [process.stdout, process.stderr]) stream.on("error", callback);
  process.stdin.on("end", callback).resume();
}

/**
 * At the first Ctrl-C the engine sends each provider the call `Cancel`. Pulumi's dynamic provider answers it and tells
 * no hook (`sdk/nodejs/cmd/dynamic-provider/index.ts`), and does not expose its server. So this watches the requests
 * of every plain HTTP/2 server in the process, and changes none. It relies only on Node's `stream` event and on the
 * call's name, which is part of Pulumi's plugin protocol.
 */
function onCancel(callback: () => void) {
  const servers = Object.getPrototypeOf(createServer()) as EventEmitter;
  const { emit } = servers;
  servers.emit = function (event, ...args: unknown[]) {
    if (event === "stream" && (args[1] as IncomingHttpHeaders)[":path"] === CANCEL) callback();
    return emit.call(this, event, ...args);
  };
}

/** Aborts once `pulumi` has been interrupted or killed. */
export function untilStopped(): AbortSignal {
  if (listening) return stopped.signal;
  listening = true;
  setMaxListeners(0, stopped.signal);
  onCancel(() => stopped.abort());
  onOrphaned(() => {
    if (orphaned) return;
    orphaned = true;
    stopped.abort();
    // Time enough to release a lease.
    setTimeout(() => process.exit(1), 1000);
  });
  return stopped.signal;
}

export function print(line: string) {
  if (!orphaned) console.log(line);
}
