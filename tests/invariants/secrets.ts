/** No secret reaches the custom resource, an Event, a printed line or an error. */
import type { Invariant } from "./model/invariant.js";

const JOIN_TOKEN = /\b[a-z0-9]{6}\.[a-z0-9]{16}/g;

export const secrets: Invariant = ({ world, secrets, breach }) => {
  function scan(where: string, text: string) {
    if (text.match(JOIN_TOKEN)?.some((it) => world.joinTokens().has(it)))
      breach("secrets", `${where} holds a join token`);
    if (secrets.some((it) => text.includes(it))) breach("secrets", `${where} holds a secret`);
  }

  return {
    onText: scan,
    onPoolChange: (pool) => scan("the custom resource", JSON.stringify(pool.resource)),
  };
};
