import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { inspect } from "node:util";
import { ApiError } from "../../sdk/kubernetes/client.js";
import { hasStaticToken, loadAccess } from "../../sdk/kubernetes/kubeconfig.js";
import { Unreachable } from "../../sdk/runtime/ports.js";
import { defer } from "../support/cleanup.js";
import { temporaryFolder } from "../support/pulumi.js";
import { fakeServer, kubeconfigOf } from "./fake-server.js";

const SECRET = "hunter2-secret";
const SERVER = "https://127.0.0.1:1";

function fileWith(text: string) {
  const file = join(temporaryFolder(), "file");
  writeFileSync(file, text);
  return file;
}

const plugin = (script: string) => ({
  exec: { apiVersion: "client.authentication.k8s.io/v1", command: process.execPath, args: ["-e", script] },
});

const accepting = (token: () => string, user: object) =>
  fakeServer((response, _, { headers }) => {
    response.writeHead(headers.authorization === `Bearer ${token()}` ? 200 : 401).end("{}");
  }, user);

const discreetly = (pattern: RegExp) => (error: unknown) => {
  assert.match(String(error), pattern);
  return !inspect(error, { depth: 9 }).includes(SECRET);
};

describe("the kubeconfig", () => {
  it("is taken as contents or as a path, with its files relative to it", () => {
    const text = kubeconfigOf(SERVER, { "client-key": "key.pem" });
    const file = fileWith(text);
    assert.equal(loadAccess({ kubeconfig: text }).cluster.server, SERVER);
    assert.equal(loadAccess({ kubeconfig: file }).user.keyFile, join(file, "../key.pem"));
  });

  it("merges the files of KUBECONFIG as kubectl does, where the first wins", () => {
    const { KUBECONFIG } = process.env;
    defer(() => (KUBECONFIG === undefined ? delete process.env.KUBECONFIG : (process.env.KUBECONFIG = KUBECONFIG)));
    const files = ["a", "a", "b"].map((name, index) => fileWith(kubeconfigOf(`${SERVER}${index}`, {}, name)));
    process.env.KUBECONFIG = [`${files[0]}.missing`, ...files].join(delimiter);
    assert.equal(loadAccess({}).cluster.server, `${SERVER}0`);
    assert.equal(loadAccess({ context: "b" }).cluster.server, `${SERVER}2`);
    assert.throws(() => loadAccess({ context: "c" }), /no context "c". It has: a, a, b/);
  });

  it("is never quoted when it cannot be read", () => {
    assert.throws(
      () => loadAccess({ kubeconfig: `users: [\n token: ${SECRET}` }),
      discreetly(/not a valid kubeconfig/),
    );
    assert.throws(() => loadAccess({ kubeconfig: SECRET }), discreetly(/neither/));
  });

  it("has a static token only when the token is written into it", () => {
    const users = [{ token: SECRET }, { tokenFile: "token" }, plugin(""), {}];
    const verdicts = users.map((user) => hasStaticToken({ kubeconfig: kubeconfigOf(SERVER, user) }));
    assert.deepEqual(verdicts, [true, false, false, false]);
  });
});

describe("the Kubernetes client", () => {
  it("keeps its connections alive", async () => {
    const { client, server } = await fakeServer((response) => response.end("{}"));
    let connections = 0;
    server.on("connection", () => connections++);
    for (let call = 0; call < 20; call++) await client.get("/version");
    // The next call can begin before the last one's socket is free again.
    assert.ok(connections <= 2, `${connections} connections`);
  });

  it("reads a token file again after a 401", async () => {
    const tokenFile = fileWith("first\n");
    const { client } = await accepting(() => readFileSync(tokenFile, "utf8").trim(), { tokenFile });
    await client.get("/version");
    writeFileSync(tokenFile, "second\n");
    await client.get("/version");
  });

  it("runs a credential plugin once more after a 401, however many calls met it", async () => {
    const runs = fileWith("");
    const user = plugin(`
      fs.appendFileSync(${JSON.stringify(runs)}, JSON.parse(process.env.KUBERNETES_EXEC_INFO).kind[0]);
      const token = fs.readFileSync(${JSON.stringify(runs)}, "utf8");
      console.log(JSON.stringify({ status: { token, expirationTimestamp: "2999-01-01T00:00:00Z" } }));
    `);
    let valid = "E";
    const { client } = await accepting(() => valid, user);
    await client.get("/version");
    valid = "EE";
    await Promise.all([1, 2, 3].map(() => client.get("/version")));
    assert.equal(readFileSync(runs, "utf8"), "EE");
  });

  it("says that a token has expired, without the token", async () => {
    const { client } = await accepting(() => "another", { token: SECRET });
    await assert.rejects(client.get("/version"), discreetly(/401 .* has expired/));
  });

  it("leaves a failed plugin's output out of the error", async () => {
    for (const script of [`console.log("${SECRET}")`, `console.error("${SECRET}"); process.exit(1)`]) {
      const { client } = await accepting(() => "", plugin(script));
      await assert.rejects(client.get("/version"), discreetly(/credential plugin/));
    }
  });

  it("leaves out an error page, and what the server quotes from a Secret", async () => {
    const page = await fakeServer((response) => response.writeHead(502).end(`<p>${SECRET}</p>`));
    await assert.rejects(page.client.get("/version"), discreetly(/502/));
    const status = JSON.stringify({ kind: "Status", reason: "Invalid", message: SECRET });
    const { client } = await fakeServer((response) => response.writeHead(422).end(status));
    await assert.rejects(client.post("/api/v1/namespaces/x/secrets", {}), discreetly(/422 Invalid/));
  });

  it("tells a refusal from silence and from a server that is gone", async () => {
    const { client, stop } = await fakeServer((response, query) => query.has("hang") || response.writeHead(403).end());
    await assert.rejects(client.get("/version"), ApiError);
    await assert.rejects(client.request("GET", "/version", { query: { hang: true }, timeout: 10 }), Unreachable);
    stop();
    await assert.rejects(client.get("/version"), Unreachable);
  });
});
