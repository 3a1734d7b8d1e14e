import type { Post } from "../../sdk/runtime/pool/probe.js";

export type Posted = Record<string, string>;

/** A user's service for a simulated pool to post to. `accepts` decides each answer. */
export function service(accepts: (body: Posted) => boolean = () => true) {
  const it = { accepts, accepted: [] as Posted[] };
  const post: Post = async (_, body) => {
    const passed = it.accepts(body as Posted);
    if (passed) it.accepted.push(body as Posted);
    return { passed, detail: `it answers ${passed ? 200 : 503}` };
  };
  return Object.assign(it, { post, http: { url: "https://service.example/secret-path" } });
}
