/** Turns a rule about views into a CrossGuard policy. */
import type { PolicyConfigSchema, ResourceValidation, ResourceValidationPolicy } from "@pulumi/policy";
import { z } from "zod";
import { parse } from "../sdk/spec/parse.js";
import { ifKnown } from "./unknowns.js";
import { type Offering, choicesOf, type View, viewsOf } from "./views.js";

export type Level = "advisory" | "mandatory" | "disabled";

interface Heading<Name, Shape> {
  name: Name;
  description: string;
  enforcementLevel: Level;
  settings?: Shape;
}

type Settings<Shape extends z.ZodRawShape> = z.output<z.ZodObject<Shape>>;
type None = Record<never, never>;

/** What every policy has, and a reader of its settings. */
export function headed<const Name extends string, Shape extends z.ZodRawShape = None>({
  settings,
  ...heading
}: Heading<Name, Shape>) {
  const schema = z.object(settings ?? ({} as Shape));
  const { properties = {} } = z.toJSONSchema(schema, { io: "input", target: "draft-7" });
  return {
    policy: {
      ...heading,
      configSchema: { properties } as PolicyConfigSchema,
      /** Its settings where none are given. */
      defaults: schema.parse({}) as Partial<Settings<Shape>>,
    },
    settingsOf: (args: { getConfig(): object }): Settings<Shape> =>
      parse(schema, args.getConfig(), `The configuration of ${heading.name}`),
  };
}

/** `rule` yields a sentence for each violation, which starts with the field. */
export function policy<const Name extends string, Shape extends z.ZodRawShape = None>(
  heading: Heading<Name, Shape>,
  rule: (view: View, settings: Settings<Shape>) => Iterable<string>,
) {
  const { policy, settingsOf } = headed(heading);
  const validateResource: ResourceValidation = (args, report) => {
    for (const view of ifKnown(() => viewsOf(args)) ?? []) {
      ifKnown(() => {
        for (const sentence of rule(view, settingsOf(args))) report(view.at + sentence);
      });
    }
  };
  return { ...policy, validateResource } satisfies ResourceValidationPolicy;
}

/** What `read` gives for each of the view's machines, where it is known. */
export const eachChoice = <T>(view: View, read: (choice: Offering) => T | undefined): T[] =>
  choicesOf(view).flatMap((choice) => ifKnown(() => read(choice)) ?? []);
