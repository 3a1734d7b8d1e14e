import assert from "node:assert/strict";
import type { ResourceValidationArgs, StackValidationArgs } from "@pulumi/policy";
import { policies } from "../../policies/index.js";
import { underMocks } from "../support/mocks.js";

/** Runs an example under Pulumi's mocks, and asserts that no policy objects to what it has registered. */
export async function mockedExample(name: string, config: Record<string, string>, env?: NodeJS.ProcessEnv) {
  const registered = await underMocks(`await import("./examples/${name}/index.ts");`, { config, env }).resources();
  const resources = registered.all.map(({ type, name, inputs, state }) => ({
    type,
    name,
    urn: `${type}::${name}`,
    inputs,
    // Stack policies see outputs.
    props: state,
  }));
  const getConfig = () => ({});
  const violations: string[] = [];
  for (const policy of policies.filter(({ enforcementLevel }) => enforcementLevel !== "disabled")) {
    const report = (message: string) => void violations.push(`${policy.name}: ${message}`);
    if ("validateStack" in policy)
      await policy.validateStack({ resources, getConfig } as unknown as StackValidationArgs, report);
    else
      for (const it of resources)
        await policy.validateResource(
          { ...it, props: it.inputs, getConfig } as unknown as ResourceValidationArgs,
          report,
        );
  }
  assert.deepEqual(violations, []);
  return registered;
}
