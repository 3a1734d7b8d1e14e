import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { runPlugin } from "../../sdk/kubernetes/exec-plugin.js";
import { Unreachable } from "../../sdk/runtime/ports.js";
import { UserError } from "../../sdk/spec/errors.js";
import { eventually } from "../support/waiting.js";
import { discreetly, fakeServer, fileWith, SECRET, SERVER_NAME, TLS, TRUST } from "./fake-server.js";

const apiVersion = "client.authentication.k8s.io/v1";

const plugin = (script: string, more = {}) => ({
  exec: { apiVersion, command: process.execPath, args: ["-e", script], ...more },
});

/** The statement that prints a credential with this status. */
const issue = (status: string) => `console.log(JSON.stringify({ status: ${status} }));`;

/** Lasts as long as the process that started it. */
const HANG = `setInterval(() => process.kill(${process.pid}, 0), 100);`;

/** Its token is an E for each time that it has run. */
function counting(expirationTimestamp?: string) {
  const runs = fileWith("");
  const user = plugin(`
    fs.appendFileSync(${JSON.stringify(runs)}, "E");
    const token = fs.readFileSync(${JSON.stringify(runs)}, "utf8");
    ${issue(`{ token, expirationTimestamp: ${JSON.stringify(expirationTimestamp)} }`)}
  `);
  return { user, runs: () => readFileSync(runs, "utf8").length };
}

const accepting = (token: () => string, user: object, cluster?: object) =>
  fakeServer(
    (response, _, { headers }) =>
      response.writeHead(headers.authorization === `Bearer ${token()}` ? 200 : 401).end("{}"),
    user,
    cluster,
  );

describe("a kubeconfig's credential", () => {
  it("is read from its token file again after a 401", async () => {
    const tokenFile = fileWith("first\n");
    const { client } = await accepting(() => readFileSync(tokenFile, "utf8").trim(), { tokenFile });
    await client.get("/version");
    writeFileSync(tokenFile, "second\n");
    await client.get("/version");
  });

  it("is said to have expired, without the token", async () => {
    const { client } = await accepting(() => "another", { token: SECRET });
    await assert.rejects(client.get("/version"), discreetly(/401 .* has expired/));
  });

  it("names a file of its that cannot be read", async () => {
    const { client } = await accepting(() => "", { tokenFile: `${fileWith("")}.missing` });
    await assert.rejects(
      client.get("/version"),
      (error) => error instanceof UserError && /missing/.test(error.message),
    );
  });
});

describe("a credential plugin", () => {
  it("runs once more after a 401, however many calls met it", async () => {
    const { user, runs } = counting("2999-01-01T00:00:00Z");
    let valid = "E";
    const { client } = await accepting(() => valid, user);
    await client.get("/version");
    valid = "EE";
    await Promise.all([1, 2, 3].map(() => client.get("/version")));
    assert.equal(runs(), 2);
  });

  it("runs again once its credential has expired", async () => {
    const { user, runs } = counting("2000-01-01T00:00:00Z");
    const { client } = await fakeServer((response) => response.end("{}"), user);
    await client.get("/version");
    await client.get("/version");
    assert.equal(runs(), 2);
  });

  it("finds its standard input empty", async () => {
    const { client } = await accepting(() => "read", plugin(issue(`{ token: "read" + fs.readFileSync(0) }`)));
    await client.get("/version");
  });

  it("is told about the cluster when it asks", async () => {
    const told = fileWith("");
    const script = `fs.writeFileSync(process.env.TOLD, process.env.KUBERNETES_EXEC_INFO); ${issue(`{ token: "t" }`)}`;
    const user = plugin(script, { provideClusterInfo: true, env: [{ name: "TOLD", value: told }] });
    const config = { audience: "shop" };
    const extensions = [
      { name: "other", extension: {} },
      { name: "client.authentication.k8s.io/exec", extension: config },
    ];
    const { client, url } = await accepting(() => "t", user, { "tls-server-name": SERVER_NAME, extensions });
    await client.get("/version");
    assert.deepEqual(JSON.parse(readFileSync(told, "utf8")), {
      apiVersion,
      kind: "ExecCredential",
      spec: { interactive: false, cluster: { server: url, "tls-server-name": SERVER_NAME, ...TRUST, config } },
    });
  });

  it("is not run for a user that has a certificate", async () => {
    const certificate = { "client-certificate": fileWith(TLS.cert), "client-key-data": btoa(TLS.private) };
    const { client } = await fakeServer((response) => response.end("{}"), { ...certificate, ...plugin("throw 1") });
    await client.get("/version");
  });

  it("is never quoted", async () => {
    const scripts = [`console.log("${SECRET}")`, `console.error("${SECRET}"); process.exit(1)`, issue(`"${SECRET}"`)];
    for (const script of scripts) {
      const { client } = await accepting(() => "", plugin(script));
      await assert.rejects(client.get("/version"), discreetly(/credential plugin/));
    }
  });

  it("is reported with the kubeconfig's hint when it is not installed", async () => {
    const user = plugin("", { command: `${fileWith("")}.missing`, installHint: "Ask the platform team." });
    const { client } = await accepting(() => "", user);
    await assert.rejects(client.get("/version"), /is not installed. Ask the platform team./);
  });

  it("is refused when it must have a terminal", async () => {
    const { client } = await accepting(() => "t", plugin(issue(`{ token: "t" }`), { interactiveMode: "Always" }));
    await assert.rejects(client.get("/version"), /needs a terminal/);
  });

  it("counts as an outage when it fails after it has worked, so that a rollout waits for it", async () => {
    const token = fileWith("first");
    const user = plugin(issue(`{ token: fs.readFileSync(${JSON.stringify(token)}, "utf8") || process.exit(1) }`));
    const { client } = await accepting(() => readFileSync(token, "utf8"), user);
    await client.get("/version");
    writeFileSync(token, "");
    await assert.rejects(client.get("/version"), Unreachable);
    writeFileSync(token, "second");
    await client.get("/version");
  });

  it("is given up on at its time limit", async () => {
    const { exec } = plugin(`console.log("${SECRET}"); ${HANG}`);
    const call = { cluster: { server: "" }, signal: new AbortController().signal, timeLimit: 1 };
    await assert.rejects(runPlugin({ ...exec, env: [] }, call), discreetly(/did not finish within/));
  });

  it("is ended when the client closes", async () => {
    const started = fileWith("");
    const user = plugin(`fs.writeFileSync(${JSON.stringify(started)}, "yes"); ${HANG}`);
    const { client } = await accepting(() => "", user);
    const failed = assert.rejects(client.get("/version"), /has been closed/);
    await eventually(() => readFileSync(started, "utf8"));
    await client.close();
    await failed;
  });
});
