import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { CloudLabel, Label } from "../../sdk/spec/names.js";
import { defer } from "../support/cleanup.js";
import type { TestSandbox } from "../support/sandbox.js";
import { computeClass, pool, type poolStack } from "../support/stack.js";
import { eventually } from "../support/waiting.js";
import { workloads } from "../support/workloads.js";

type Stack = Awaited<ReturnType<typeof poolStack>>;

/** No machine joins within a test, so an update that has bought one is still running when it is killed. */
export const NEVER_BOOTS = { boot: "1h" } as const;

export const EMPTY = { nodeCount: undefined, autoscaling: { maxNodeCount: 2 } };

/** Adds resource options, as source text, to the statement that declares a resource. */
export const withOptions = (statement: string, options: string) => statement.replace(/(\)+;)$/, `, ${options}$1`);

export const single = (name: string, changes: object = {}, options = "{}") =>
  withOptions(pool(name, { nodeCount: 1, ...changes }), options);

export const component = (name: string, options = "{}") =>
  `const ${name} = new pulumi.ComponentResource("test:index:Group", "${name}", {}, ${options});`;

export const smallClass = (name: string, changes: object = {}) =>
  computeClass(name, { priorities: [{ machineType: "n2-standard-4" }], ...changes });

/** Resolves once a pod waits for a node of the class. */
export async function askFor({ client }: TestSandbox, name: string) {
  const apps = workloads(client);
  const tolerations = [{ key: Label.computeClass, operator: "Exists" }];
  await apps.deploy(name, {
    replicas: 1,
    wait: false,
    spec: { nodeSelector: { [Label.computeClass]: name }, tolerations },
  });
  await apps.untilPods(name, (pods) => pods.some((pod) => pod.status?.conditions?.length));
}

export async function stopAsking({ client }: TestSandbox, name: string) {
  await client.delete(pathOf("deployments", { namespace: "default", name }));
  await workloads(client).untilPods(name, (pods) => !pods.length);
}

/** The pool of each machine. A pool that a class has created goes by the name of the class. */
export const poolsWithMachines = async (sandbox: TestSandbox) =>
  (await sandbox.machines()).map(({ labels }) => labels[CloudLabel.pool]?.replace(/-[0-9a-f]{8}$/, "")).sort();

export async function killUpAt(machines: number, sandbox: TestSandbox, stack: Stack, ...args: string[]) {
  const up = stack.startUp(...args);
  await Promise.race([eventually(async () => (await sandbox.machines()).length >= machines), up.succeeds()]);
  await up.kill();
  await up.orphansEnd();
  await stack.cancel();
  // The next runner would otherwise wait for the leases of the killed one to expire.
  const held = (await stack.kubectl("get", "leases", "-n", "nodepools-system", "-o", "name")).split("\n");
  const runners = held.filter((name) => /\/(pool|class)-/.test(name));
  if (runners.length) await stack.kubectl("delete", "-n", "nodepools-system", ...runners);
}

export const startDestroy = (stack: Stack, ...args: string[]) =>
  stack.start("destroy", "--yes", "--skip-preview", ...args);

export async function loopbackServer(listener: RequestListener) {
  const server = createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  defer(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A kubeconfig's path. Pulumi stores only that, so a test can change what it leads to. */
export function kubeconfigFile(sandbox: TestSandbox, stack: Stack) {
  const path = join(stack.dir, "kubeconfig");
  const restore = () => writeFileSync(path, sandbox.kubeconfig);
  async function leadTo(listener: RequestListener) {
    const server = await loopbackServer(listener);
    writeFileSync(path, sandbox.kubeconfig.replace(/https:\/\/127\.0\.0\.1:\d+/, server));
  }
  restore();
  return {
    path,
    restore,
    answerWith: (status: number) => leadTo((_, response) => response.writeHead(status).end()),
    silence: () => leadTo((request) => request.destroy()),
  };
}
