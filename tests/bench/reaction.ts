/** From sending the recycle annotation until the cloud has the create call, under the real controller. */
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { SECOND } from "../../sdk/spec/duration.js";
import { Annotation } from "../../sdk/spec/names.js";
import { controllerAccount } from "../support/controller.js";
import { untilReplaced } from "../support/recycling.js";
import { testSandbox } from "../support/sandbox.js";
import { machineNames, pool, poolStack } from "../support/stack.js";
import { eventually } from "../support/waiting.js";
import { type Benchmark, median } from "./measurement.js";

const ROUNDS = 10;

export const reaction: Benchmark = async () => {
  const sandbox = await testSandbox();
  const stack = await poolStack(sandbox);
  stack.declare(pool("web", { nodeCount: 3 }));
  await stack.up();
  await (await controllerAccount(sandbox, stack)).start();
  // Starting up is not reacting.
  await eventually(async () => JSON.parse((await stack.nodepools("status", "web", "--json").succeeds()).stdout).runner);

  const delays: number[] = [];
  while (delays.length < ROUNDS) {
    const [name = ""] = await machineNames(sandbox);
    const earlier = (await sandbox.history()).length;
    const sentAt = Date.now();
    await sandbox.client.patch(pathOf("nodes", { name }), {
      metadata: { annotations: { [Annotation.recycle]: "true" } },
    });
    await untilReplaced(sandbox, [name]);
    const created = (await sandbox.history()).slice(earlier).find(({ type }) => type === "created");
    delays.push((created?.at ?? NaN) - sentAt);
  }
  return [
    { name: `annotation to create call, median of ${ROUNDS}`, value: median(delays), unit: "ms", target: SECOND },
    { name: `annotation to create call, worst of ${ROUNDS}`, value: Math.max(...delays), unit: "ms", target: SECOND },
  ];
};
