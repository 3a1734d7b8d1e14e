import assert from "node:assert/strict";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { mock } from "node:test";
import { sandboxCommand } from "../../sdk/cli/sandbox.js";
import { findPrograms } from "../../sdk/sandbox/control-plane/programs.js";
import { layout } from "../../sdk/sandbox/directory.js";
import { sandbox, startSandbox } from "../../sdk/sandbox/index.js";
import { commandLine, stopSandbox } from "../../sdk/sandbox/processes.js";
import { computeClient } from "./compute-client.js";
import { eventually } from "../support/waiting.js";

const PROGRAMS = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager"];

describe("a sandbox's life", () => {
  let dir: string;

  beforeEach(() => {
    dir = mkdtempSync(join(tmpdir(), "sandbox it's-"));
  });
  afterEach(async () => {
    await stopSandbox(layout(dir));
    rmSync(dir, { recursive: true, force: true });
  });

  const pidOf = (name: string) => Number(readFileSync(layout(dir).pid(name), "utf8"));
  const allPids = () => ["daemon", ...PROGRAMS].map(pidOf);
  const alive = (pids: number[]) => pids.filter((pid) => commandLine(pid).includes(dir));

  function script(name: string, text: string) {
    mkdirSync(join(dir, "bin"), { recursive: true });
    writeFileSync(join(dir, "bin", name), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  }

  async function cli(...args: string[]) {
    const log = mock.method(console, "log", () => undefined);
    try {
      await sandboxCommand().parseAsync([...args, "--dir", dir], { from: "user" });
      return log.mock.calls.map((call) => call.arguments.join(" ")).join("\n");
    } finally {
      log.mock.restore();
    }
  }

  it("goes from `up` to `down` on the command line, and leaves no process and none of its state", async () => {
    writeFileSync(join(dir, "mine"), "");
    await cli("up", "--boot", "1h");
    const pids = allPids();
    assert.equal(alive(pids).length, 5);
    await assert.rejects(cli("up"), /already running/);
    assert.match(await cli("env"), /^export KUBECONFIG='.*it'\\''s-.*'$/m);

    const gce = computeClient(sandbox({ dir }).cloud);
    await cli("stock", "n2", "0");
    assert.ok(await gce.create("a"));
    await cli("stock", "n2", "unlimited");
    await gce.create("a");
    assert.equal(JSON.parse(await cli("machines", "--json")).length, 1);
    assert.match(await cli("machines"), /^a +us-central1-a +n2-standard-4 +on-demand +RUNNING/m);

    await cli("down");
    assert.deepEqual(alive(pids), []);
    assert.deepEqual(readdirSync(dir).sort(), ["mine", "sandbox-logs"]);
    assert.throws(() => sandbox({ dir }), /nodepools sandbox up/);
    assert.match(await cli("down"), /No sandbox was running/);
  });

  it("clears up after a killed daemon, and stops when its folder is deleted", async () => {
    await startSandbox({ dir });
    const orphans = allPids();
    process.kill(pidOf("daemon"), "SIGKILL");
    await eventually(() => alive(orphans).length === PROGRAMS.length);

    await startSandbox({ dir });
    assert.deepEqual(alive(orphans), []);
    const pids = allPids();
    rmSync(dir, { recursive: true, maxRetries: 5 });
    await eventually(() => alive(pids).length === 0);
  });

  it("spares a process that has only inherited a recorded id", async () => {
    mkdirSync(layout(dir).run);
    writeFileSync(layout(dir).pid("etcd"), String(process.pid));
    await stopSandbox(layout(dir));
    assert.equal(existsSync(layout(dir).run), false);
  });

  it("says which program failed, and how", async () => {
    script("etcd", "echo 'disk on fire'; exit 3");
    const { PATH } = process.env;
    process.env.PATH = `${join(dir, "bin")}${delimiter}${PATH}`;
    try {
      await assert.rejects(startSandbox({ dir }), /etcd ended with code 3\. disk on fire/);
    } finally {
      process.env.PATH = PATH;
    }
    assert.equal(existsSync(layout(dir).run), false);
  });

  it("refuses a timing that is not a duration before it starts anything", async () => {
    await assert.rejects(cli("up", "--pod-start", "5"), /podStart must be a number and a unit/);
    assert.deepEqual(readdirSync(dir), []);
  });

  it("says how to get programs that it cannot find", async () => {
    script("etcd", "");
    const finding = findPrograms({ PATH: join(dir, "bin"), XDG_CACHE_HOME: dir }, []);
    await assert.rejects(finding, /needs kube-apiserver, kube-scheduler, kube-controller-manager\..*micromamba/);
  });

  it("has micromamba install missing programs into the user's cache", async () => {
    const touch = `cd "$5/bin" && touch ${PROGRAMS.join(" ")} && chmod +x *`;
    script("micromamba", `PATH=/bin:/usr/bin; mkdir -p "$5/bin" && ${touch}`);
    const { etcd } = await findPrograms({ PATH: join(dir, "bin"), XDG_CACHE_HOME: dir }, []);
    assert.ok(etcd.startsWith(join(dir, "pulumi-nodepools")));
  });
});
