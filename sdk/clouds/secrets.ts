/**
 * Clouds quote the values that they refuse. A runner cannot tell which inputs were Pulumi secrets, so in a driver's
 * messages any text that may be one gives way to the name of its field.
 */
import { MachineError, type Machines } from "../runtime/ports.js";
import { shapeOf } from "./google/catalogue.js";
import type { Cloud } from "../spec/cloud.js";
import { UserError } from "../spec/errors.js";
import type { Template } from "../spec/node-config.js";
import { fieldOf } from "../spec/parse.js";

/** Shorter text is hidden only as a whole word, since it turns up inside other words by chance. */
const DISTINCTIVE = 8;
/** Shorter text is hidden only in quotes or in a path, since it may also be a word of the cloud's own sentence. */
const WORD = 4;
/** A cloud may cut a long value short. This much of its start identifies it. */
const OPENING = 24;

type Text = { field: string; text: string };

function textsIn(value: unknown, path: PropertyKey[] = []): Text[] {
  if (typeof value === "string") return [{ field: fieldOf(path), text: value }];
  if (!value || typeof value !== "object") return [];
  return Object.entries(value).flatMap(([key, it]) => textsIn(it, [...path, Array.isArray(value) ? Number(key) : key]));
}

/** The value, its lines and the name at the end of its path, each also as JSON and URLs spell it. */
function spellingsOf(text: string): string[] {
  const lines = text.split("\n").filter((line) => line.trim().length >= DISTINCTIVE);
  const name = /^\S*\/([^\s/]+)$/.exec(text)?.[1] ?? [];
  return [text, ...lines, name]
    .flat()
    .map((part) => part.trim())
    .flatMap((part) => [
      part,
      JSON.stringify(part).slice(1, -1),
      new URLSearchParams({ "": part }).toString().slice(1),
    ]);
}

function patternOf(text: string): string {
  const literal = text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  if (text.length >= DISTINCTIVE) return literal;
  return text.length >= WORD ? `(?<![-\\w])${literal}(?![-\\w])` : `(?<=['"\`/])${literal}(?=['"\`/])`;
}

/** `inputs` has the shape of a resource's inputs, so that a path in it names a field. */
export function redact(message: string, inputs: object): string {
  const quoted = textsIn(inputs).flatMap(({ field, text }) =>
    spellingsOf(text).flatMap((spelling): Text[] => {
      const start = message.indexOf(spelling.slice(0, OPENING));
      if (!spelling || start < 0) return [];
      if (message.includes(spelling)) return [{ field, text: spelling }];
      let length = OPENING;
      while (length < spelling.length && message[start + length] === spelling[length]) length++;
      const isCutShort = /^(\.\.\.|…|$)/.test(message.slice(start + length));
      return isCutShort ? [{ field, text: spelling.slice(0, length) }] : [];
    }),
  );
  if (!quoted.length) return message;
  // In one pass and the longest first, so that no value is hidden in part, and no field's name is taken for a value.
  const fields = new Map(quoted.map(({ text, field }) => [text, field]));
  const patterns = [...fields.keys()].sort((a, b) => b.length - a.length).map(patternOf);
  return message.replace(new RegExp(patterns.join("|"), "g"), (text) => `[${fields.get(text)}]`);
}

/** Leaves out what is a choice from a public list. */
function privatePartsOf({ nodeConfig, networkConfig }: Template) {
  const { machineType, reservationAffinity } = nodeConfig;
  return {
    networkConfig,
    nodeConfig: {
      ...nodeConfig,
      machineType: shapeOf(machineType) ? undefined : machineType,
      reservationAffinity: { values: reservationAffinity?.values },
    },
  };
}

/** The driver that `load` gives, with its messages redacted. */
export async function withoutSecrets(cloud: Cloud, load: () => Promise<Machines>): Promise<Machines> {
  const always = { cloud: { ...cloud, kind: undefined, module: undefined } };
  async function redacting<T>(call: () => Promise<T>, given: object = {}): Promise<T> {
    try {
      return await call();
    } catch (error) {
      const hide = (message: string) => redact(message, { ...always, ...given });
      if (error instanceof MachineError)
        throw new MachineError({ ...error.failure, message: hide(error.failure.message) });
      throw error instanceof UserError ? new UserError(hide(error.message)) : error;
    }
  }

  const driver = await redacting(load);
  const optional = <Args extends unknown[], T>(method?: (...args: Args) => Promise<T>) =>
    method && ((...args: Args) => redacting(() => method(...args)));
  const inspect = driver.inspect?.bind(driver);
  return {
    joinsUnaided: driver.joinsUnaided,
    choosesNames: driver.choosesNames,
    honours: driver.honours,
    catalogue: driver.catalogue,
    regionOf: driver.regionOf,
    create: (request) =>
      redacting(() => driver.create(request), { ...privatePartsOf(request.template), joinToken: request.join.token }),
    list: (zones) => redacting(() => driver.list(zones)),
    get: (machine) => redacting(() => driver.get(machine)),
    delete: (machine) => redacting(() => driver.delete(machine)),
    shapes: (zone) => redacting(() => driver.shapes(zone)),
    async headroom(zone, template) {
      const given = privatePartsOf(template);
      const room = await redacting(() => driver.headroom(zone, template), given);
      return room && { ...room, limit: redact(room.limit, { ...always, ...given }) };
    },
    inspect: inspect && ((ids, template) => redacting(() => inspect(ids, template), privatePartsOf(template))),
    ownersWith: optional(driver.ownersWith?.bind(driver)),
    adopt: optional(driver.adopt?.bind(driver)),
    abandon: optional(driver.abandon?.bind(driver)),
  };
}
