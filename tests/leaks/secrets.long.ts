import assert from "node:assert/strict";
import { testSandbox } from "../support/sandbox.js";
import { code, poolStack, secret } from "../support/stack.js";
import { askFor, loopbackServer, single, smallClass } from "./support.js";

const leaksIn = (places: Record<string, string>) =>
  Object.entries(places).flatMap(([place, text]) => [...new Set(text.match(/hunter\w+/g))].map((it) => [place, it]));

describe("a secret", () => {
  it("in a health check's URL or headers is encrypted, although the program does not mark it", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    const server = await loopbackServer((_, response) => response.end(`{"data":{"result":[0,"1"]}}`));
    const request = (tag: string) => ({
      url: server.replace("//", `//me:hunterUrl${tag}@`),
      headers: { "x-key": `hunterHeader${tag}` },
    });
    const prometheus = { ...request("Prometheus"), query: "up", min: 1 };
    const later = JSON.stringify({ stableFor: "0s", http: request("Later") }).replaceAll('"', "'");
    stack.declare(
      single("web", { health: { stableFor: "0s", http: request("Http"), prometheus } }),
      single("later", { health: code(`Promise.resolve(${later})`) }),
    );
    const preview = (await stack.preview("--diff")).output;
    const up = (await stack.up("--diff")).output;
    const created = await stack.export();
    await stack.refresh();
    assert.deepEqual(leaksIn({ preview, up, created, refreshed: await stack.export() }), []);
    assert.match(preview, /stableFor *: "0s"/);
  });

  it("that the cloud quotes in a refusal gives way to the name of its field, whichever runner asked", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    const machineType = "n2-standard-4";
    await askFor(sandbox, "batch");
    stack.declare(
      single("web", { nodeConfig: { machineType, instanceTemplate: secret("global/instanceTemplates/hunter3") } }),
      smallClass("batch", { nodeConfig: { instanceTemplate: "hunter4" } }).replace(`"hunter4"`, "pulumi.secret($&)"),
    );
    const up = (await stack.startUp("--continue-on-error").fails()).output;
    // Another attempt, which the command takes up.
    await stack.kubectl("patch", "nodepool", "web", "--type=merge", "-p", `{"spec":{"attempt":9}}`);
    const run = (await stack.nodepools("run", "--once").ended).output;
    const cluster = await stack.kubectl("get", "nodepools,computeclasses,events", "-Ao", "json");
    assert.deepEqual(leaksIn({ up, run, cluster, state: await stack.export() }), []);
    for (const output of [up, run]) assert.match(output, /\[nodeConfig.instanceTemplate\].* was not found/);
  });
});
