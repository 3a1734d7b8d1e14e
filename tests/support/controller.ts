/** The controller as a local process, with the identity and the rights that `NodePoolController` gives it. */
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { CONTROLLER, controllerManifests } from "../../components/controller-manifests.js";
import { pathOf } from "../../sdk/kubernetes/kinds.js";
import { NAMESPACE } from "../../sdk/spec/names.js";
import { defer } from "./cleanup.js";
import type { TestSandbox } from "./sandbox.js";
import type { poolStack } from "./stack.js";

export async function controllerAccount(sandbox: TestSandbox, stack: Awaited<ReturnType<typeof poolStack>>) {
  const { serviceAccount, clusterGrant, grants } = controllerManifests({ image: "unused" });
  const items = [serviceAccount, ...[clusterGrant, ...grants].flatMap(({ role, binding }) => [role, binding])];
  const manifests = join(stack.dir, "rights.json");
  const tokenFile = join(stack.dir, "token");
  const kubeconfig = join(stack.dir, "controller.kubeconfig");
  const accounts = `${pathOf("namespaces", { name: NAMESPACE })}/serviceaccounts`;

  async function writeToken() {
    const { status } = await sandbox.client.post<{ status: { token: string } }>(`${accounts}/${CONTROLLER}/token`, {});
    writeFileSync(`${tokenFile}.new`, status.token);
    renameSync(`${tokenFile}.new`, tokenFile);
  }

  writeFileSync(manifests, JSON.stringify({ apiVersion: "v1", kind: "List", items }));
  await stack.kubectl("apply", "--validate=false", "-f", manifests);
  defer(() => stack.kubectl("delete", "--wait=false", "-f", manifests));
  await writeToken();
  const admin = parse(readFileSync(sandbox.kubeconfigPath, "utf8"));
  writeFileSync(kubeconfig, JSON.stringify({ ...admin, users: [{ name: admin.users[0].name, user: { tokenFile } }] }));

  return {
    /** What every controller has asked of the API server. */
    requests: () => sandbox.requests(`system:serviceaccount:${NAMESPACE}:${CONTROLLER}`),

    /** Voids the token, which names the account by its UID, and puts another in its file. */
    async replaceToken() {
      await sandbox.client.delete(`${accounts}/${CONTROLLER}`);
      await sandbox.client.post(accounts, serviceAccount);
      await writeToken();
    },

    async start() {
      const command = stack.nodepools("run", "--kubeconfig", kubeconfig, "--listen", "127.0.0.1:0");
      const { port } = JSON.parse(await command.line(/Serving metrics.*\}/));
      async function get(path: string) {
        const reply = await fetch(`http://127.0.0.1:${port}${path}`);
        return { code: reply.status, text: await reply.text() };
      }
      return Object.assign(command, { get });
    },
  };
}
