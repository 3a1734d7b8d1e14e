/** Requests to the user's own services: health checks and hooks. A result names no URL and no header, as these may be secret. */
import { unescape } from "node:querystring";
import { z } from "zod";
import type { CheckName, ResultOf } from "../../engine/model/actions.js";
import { SECOND } from "../../spec/duration.js";
import type { Checks } from "../../spec/safeguards.js";

type Answer = ResultOf<"probe">;
export type Probe = (check: CheckName, checks: Checks) => Promise<Answer>;
export type Post = (to: NonNullable<Checks["http"]>, body: object) => Promise<Answer>;

const TIMEOUT = 10 * SECOND;

const sample = z.tuple([z.number(), z.string()]).transform(([, value]) => Number(value.replace("Inf", "Infinity")));
const answer = z.object({
  data: z.object({
    result: z.union([sample.transform((it) => [it]), z.array(z.object({ value: sample }).transform((it) => it.value))]),
  }),
});

const failed = (detail: string) => ({ passed: false, detail });

function judge(body: unknown, { min = -Infinity, max = Infinity }) {
  const values = answer.safeParse(body).data?.data.result;
  if (!values?.length)
    return failed(values ? "the query has no result" : "the answer is not a Prometheus vector or scalar");
  const outlier = values.find((value) => !(value >= min && value <= max));
  if (outlier === undefined) return { passed: true, detail: "" };
  return failed(`the query gives ${outlier}, outside ${min} to ${max}`);
}

/** `fetch` refuses a URL with a user and password, so these move to a header. */
function takeCredentials(target: URL, given: Record<string, string> = {}) {
  const headers = new Headers(given);
  if ((target.username || target.password) && !headers.has("authorization")) {
    const pair = unescape(`${target.username}:${target.password}`);
    headers.set("authorization", `Basic ${Buffer.from(pair).toString("base64")}`);
  }
  target.username = target.password = "";
  return headers;
}

/** Any failure to get an answer is a result too. */
async function send(target: URL, init: RequestInit, read?: (response: Response) => Promise<Answer>): Promise<Answer> {
  try {
    // A redirect, such as one to a login page, is not the service's answer, and must not receive the headers.
    const response = await fetch(target, { ...init, redirect: "manual", signal: AbortSignal.timeout(TIMEOUT) });
    if (read && response.ok) return await read(response);
    await response.body?.cancel();
    return { passed: response.ok, detail: `it answers ${response.status}` };
  } catch (error) {
    const { name, cause } = error as Error & { cause?: { code?: string } };
    return failed(`no usable answer (${cause?.code ?? name})`);
  }
}

export const probe: Probe = (check, { http, prometheus }) => {
  const query = check === "prometheus" ? prometheus : undefined;
  const { url = "", headers: given } = query ?? http ?? {};
  const target = new URL(url);
  const headers = takeCredentials(target, given);
  if (!query) return send(target, { headers });
  target.pathname = target.pathname.replace(/(\/api\/v1\/query)?\/?$/, "/api/v1/query");
  target.searchParams.set("query", query.query);
  return send(target, { headers }, async (response) => judge(await response.json(), query));
};

export const post: Post = ({ url, headers: given }, body) => {
  const target = new URL(url);
  const headers = takeCredentials(target, given);
  headers.set("content-type", "application/json");
  return send(target, { method: "POST", headers, body: JSON.stringify(body) });
};
