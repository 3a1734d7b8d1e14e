import { SECOND } from "../../../sdk/spec/duration.js";
import { defer } from "../../support/cleanup.js";
import { type Balancer, failureOf } from "./balancer.js";

const PER_SECOND = 100;
const TIMEOUT = 3 * SECOND;

/** Sends requests through the balancer, each on a new connection and none twice, until it is stopped or the test ends. */
export function startLoad({ next, port }: Balancer) {
  const startedAt = Date.now();
  const requests: Promise<void>[] = [];
  const failures: string[] = [];
  async function send() {
    const [at, host] = [new Date().toISOString(), next()];
    const failure = host ? await failureOf(host, port, "/", TIMEOUT) : "no backend";
    if (failure) failures.push(`${at} ${host}: ${failure}`);
  }
  // A timer that comes late makes up for it, so a busy computer does not lower the rate.
  const sending = setInterval(() => {
    while (requests.length < ((Date.now() - startedAt) * PER_SECOND) / SECOND) requests.push(send());
  }, SECOND / PER_SECOND);
  defer(() => clearInterval(sending));

  return async function stop() {
    clearInterval(sending);
    await Promise.all(requests);
    return { sent: requests.length, failures };
  };
}
