import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadMachines } from "../../sdk/clouds/index.js";
import { conformance, type Rig } from "../../sdk/driver/index.js";
import { CHECKOUT } from "../support/environment.js";
import { OWNER } from "../support/machines.js";
import { temporaryFolder } from "../support/pulumi.js";

function moduleOf(source: string, file = "driver.mjs") {
  const module = join(temporaryFolder(), file);
  writeFileSync(module, source);
  return module;
}

const load = (module: string, config = {}, owner = OWNER) =>
  loadMachines({ kind: "module", module, config }, owner, [module]);

function exampleRig(): Rig {
  const folder = temporaryFolder();
  return {
    machinesOf: (owner) => load(join(CHECKOUT, "examples/driver/driver.ts"), { folder }, owner),
    zones: ["rack-a", "rack-b"],
    shape: { machineType: "small-2", vcpus: 2, memoryGb: 8, arch: "amd64" },
    otherMachineType: "large-8",
    version: "1.34.1",
  };
}

describe("the example driver", () => {
  it("passes the seven checks that every driver must", async () => {
    const outcomes = await Promise.all(conformance.map(({ run }) => run(exampleRig())));
    assert.equal(outcomes.filter((it) => it === "passed").length, 7);
  });

  it("fails the suite once it ignores who owns a machine", async () => {
    const careless = (rig: Rig): Rig => ({ ...rig, machinesOf: () => rig.machinesOf(OWNER) });
    const outcomes = await Promise.allSettled(conformance.map(({ run }) => run(careless(exampleRig()))));
    assert.equal(outcomes.filter(({ status }) => status === "rejected").length, 1);
  });
});

describe("a driver module", () => {
  it("does not run unless the operator has named it", async () => {
    const module = moduleOf(`import fs from "node:fs"; fs.writeFileSync(import.meta.filename + ".ran", "");`);
    for (const allowed of [undefined, ["another"], [join(module, "..")]])
      await assert.rejects(
        loadMachines({ kind: "module", module }, OWNER, allowed),
        /--driver or in NODEPOOLS_DRIVERS/,
      );
    assert.ok(!existsSync(`${module}.ran`));
  });

  it("is refused by name when it is missing, or lacks a method", async () => {
    await assert.rejects(load("./absent.js"), /"\.\/absent.js" cannot be loaded.*MODULE_NOT_FOUND/);
    const partial = moduleOf("exports.default = () => ({ create() {}, list() {}, get() {} });", "driver.cjs");
    await assert.rejects(load(partial), /whose result has delete, shapes$/);
  });

  it("has a stray error taken as an unknown outcome, without its text", async () => {
    const source = `export default ({ key }) => {
      const fail = () => { throw new RangeError(key); };
      return { create: fail, list: fail, get: fail, delete: fail, shapes: fail };
    };`;
    const module = moduleOf(source);
    const message = `The driver "${module}" threw RangeError in place of a MachineError`;
    await assert.rejects((await load(module, { key: "hunter2" })).list(), {
      failure: { kind: "unknown", scope: "all", message },
    });
  });
});
