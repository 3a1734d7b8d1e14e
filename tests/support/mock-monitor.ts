/** Loaded before a program, by `underMocks`. Prints what the program has registered when it ends. */
import * as pulumi from "@pulumi/pulumi";
import type { Registered } from "./mocks.js";

const registered: Registered[] = [];
const options = new Map<string, Registered["options"]>();
const preview = Boolean(process.env.MOCK_PREVIEW);

function newResource({ type, name, inputs, provider }: pulumi.runtime.MockResourceArgs) {
  const computed = preview ? {} : { name, email: `${inputs.accountId}@mock.iam.gserviceaccount.com` };
  const state = { ...computed, ...inputs };
  registered.push({ type, name, inputs, state, provider, options: options.get(`${type} ${name}`) ?? {} });
  return { id: preview ? undefined : `${name}-id`, state };
}

await pulumi.runtime.setMocks({ newResource, call: ({ inputs }) => inputs }, "project", "stack", preview);
await pulumi.runtime.runInPulumiStack(async () => undefined);
// Mocks are not told a resource's options.
const types = new Map<pulumi.Resource | undefined, string>();
pulumi.runtime.registerStackTransformation(({ resource, type, name, opts }) => {
  const { parent, customTimeouts, retainOnDelete } = opts;
  types.set(resource, type);
  options.set(`${type} ${name}`, { parent: types.get(parent), customTimeouts, retainOnDelete });
  return undefined;
});
process.once("beforeExit", () => console.log(JSON.stringify(registered)));
