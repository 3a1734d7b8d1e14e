import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { hasStaticToken, loadAccess } from "../../sdk/kubernetes/kubeconfig.js";
import { Command } from "../support/command.js";
import { pulumiEnvironment } from "../support/environment.js";
import { temporaryFolder } from "../support/pulumi.js";
import { clientOf, discreetly, fakeServer, fileWith, kubeconfigOf, SECRET, setEnvironment } from "./fake-server.js";

const SERVER = "https://127.0.0.1:1";

describe("the kubeconfig", () => {
  it("is taken as contents or as a path", () => {
    const text = kubeconfigOf(SERVER);
    for (const kubeconfig of [text, fileWith(text)]) assert.equal(clientOf(kubeconfig).origin, SERVER);
  });

  it("merges the files of KUBECONFIG as kubectl does, where the first wins", () => {
    const files = ["a", "a", "b"].map((name, index) => fileWith(kubeconfigOf(`${SERVER}${index}`, {}, name)));
    setEnvironment({ KUBECONFIG: [`${files[0]}.missing`, "", fileWith(""), ...files].join(delimiter) });
    assert.equal(String(loadAccess({}).cluster.server), `${SERVER}0`);
    assert.equal(String(loadAccess({ context: "b" }).cluster.server), `${SERVER}2`);
    assert.throws(() => loadAccess({ context: "c" }), /no context "c". It has: a, a, b/);
  });

  it("is never quoted when it cannot be read", () => {
    assert.throws(
      () => loadAccess({ kubeconfig: `users: [\n token: ${SECRET}` }),
      discreetly(/not a valid kubeconfig/),
    );
    assert.throws(() => loadAccess({ kubeconfig: SECRET }), discreetly(/neither/));
  });

  it("names the field that is wrong in an entry that is used", () => {
    const load = (server: string, user: object) => () => loadAccess({ kubeconfig: kubeconfigOf(server, user) });
    assert.throws(load("", {}), /cluster "test" is not valid:\s+server is required/);
    assert.throws(load(SERVER, { token: [SECRET] }), discreetly(/user "test" is not valid:\s+token must be a string/));
  });

  it("refuses groups to impersonate without a user, rather than act with all of the credential's rights", () => {
    assert.throws(
      () => loadAccess({ kubeconfig: kubeconfigOf(SERVER, { "as-groups": ["viewers"] }) }),
      /as is required/,
    );
  });

  it("has a static token only when the token is written into it", () => {
    const users = [{ token: SECRET }, { tokenFile: "token" }, { exec: { apiVersion: "v", command: "login" } }, {}];
    const verdicts = users.map((user) => hasStaticToken({ kubeconfig: kubeconfigOf(SERVER, user) }));
    assert.deepEqual(verdicts, [true, false, false, false]);
  });
});

const plain = (server: string) => `apiVersion: v1
kind: Config
current-context: main
clusters:
- name: main
  cluster:
    server: ${server}
    insecure-skip-tls-verify: true
contexts:
- name: main
  context: {cluster: main, user: main}
users:
- name: main
  user:
    token: abc
`;

const withUser = (fields: string) => (text: string) => text.replace("token: abc", fields.replaceAll("\n", "\n    "));
const plugin = `exec: ${JSON.stringify({
  apiVersion: "client.authentication.k8s.io/v1beta1",
  command: process.execPath,
  args: [
    "-p",
    `const { apiVersion, kind } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
     JSON.stringify({ apiVersion, kind, status: { token: "issued" } })`,
  ],
  env: null,
})}`;

const FORMS: Record<string, (text: string) => string | Buffer> = {
  "is UTF-16, as PowerShell writes it": (text) => Buffer.from(`\uFEFF${text.replaceAll("\n", "\r\n")}`, "utf16le"),
  "is big-endian UTF-16": (text) => Buffer.from(`\uFEFF${text}`, "utf16le").swap16(),
  "has a byte order mark and CRLF": (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`,
  "ends its lines with CR": (text) => text.replaceAll("\n", "\r"),
  "ends with ---": (text) => `---\n${text}---\n`,
  "has a second document": (text) => `${text}---\ncurrent-context: other\n`,
  "repeats a key": (text) => `current-context: other\n${withUser("token: first\ntoken: last")(text)}`,
  "has incomplete entries that are not used": (text) =>
    text.replace(/^(clusters|contexts|users):\n/gm, "$&- name: bare\n- {}\n"),
  "has nulls and empty strings": withUser('token: abc\nexec: null\ntokenFile: ""\nas-groups:'),
  "writes true as yes": (text) => text.replace("true", "yes"),
  "merges an anchor": (text) => `shared: &shared {token: merged}\n${withUser("<<: *shared")(text)}`,
  "has names that look like a date or a number": (text) =>
    text.replace(/main/g, "2030-01-01").replace("token: abc", "token: e2"),
  "names a token file beside it": withUser("tokenFile: token"),
  "has both a token and a token file": withUser("token: abc\ntokenFile: token"),
  "has a token, and a token file that is missing": withUser("token: abc\ntokenFile: missing"),
  "has a password": withUser("username: ada\npassword: open"),
  "has a plugin": withUser(plugin),
  "has both a token and a plugin": withUser(`token: abc\n${plugin}`),
  "has a path in its server": (text) => text.replace(/server: .*/, "$&/k8s/clusters/one/"),
  "impersonates a user with groups, a UID and extra fields": withUser(
    'token: abc\nas: zoë\nas-uid: "7"\nas-groups: [a, "b, c"]\nas-user-extra: {"example.com/(why)%": [x, z]}',
  ),
};

describe("the server sees the same caller as from kubectl, with a kubeconfig that", () => {
  async function compare(form: (text: string) => string | Buffer, user?: object) {
    const seen: object[] = [];
    const { url } = await fakeServer((response, _, { url, headersDistinct }) => {
      const caller = Object.entries(headersDistinct).filter(([name]) => /^(authorization|impersonate-)/.test(name));
      seen.push({ prefix: url?.split("/version")[0], ...Object.fromEntries(caller) });
      response.setHeader("Content-Type", "application/json").end('{"major":"1","minor":"34","gitVersion":"v1.34.0"}');
    }, user);
    const file = fileWith(form(plain(url)));
    writeFileSync(join(dirname(file), "token"), "filed");
    const dir = temporaryFolder();
    const args = ["--kubeconfig", file, "--cache-dir", dir, "version"];
    await new Command("kubectl", args, { env: pulumiEnvironment(dir) }).succeeds();
    await clientOf(file).get("/version");
    assert.deepEqual(seen.slice(1), seen.slice(0, 1));
  }

  for (const [name, form] of Object.entries(FORMS)) it(name, () => compare(form, {}));

  it("has a token for a server with no TLS", () => compare((text) => text));

  it("has a server with no scheme, and names a user that it lacks", () =>
    compare((text) =>
      text
        .replace("http://", "")
        .replace(/ +insecure.*\n/, "")
        .replace("user: main", "user: gone"),
    ));
});
