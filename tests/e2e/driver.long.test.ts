import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../support/environment.js";
import { testSandbox } from "../support/sandbox.js";
import { code, machineNames, pool, poolStack } from "../support/stack.js";
import { assertRefused } from "./checks.js";

const MODULE = "./driver.js";
const SOURCE = `
  import { loadMachines } from ${JSON.stringify(join(CHECKOUT, "dist/sdk/clouds/index.js"))};
  export default ({ inner }, owner) => loadMachines(inner, owner);
`;

describe("a pool on a driver module", () => {
  it("is run by its own hooks, and by a command only once the operator has named the module", async () => {
    const sandbox = await testSandbox();
    const stack = await poolStack(sandbox);
    writeFileSync(join(stack.dir, MODULE), SOURCE);
    stack.declare(
      pool("web", {
        nodeCount: 1,
        cloud: { kind: "module", module: MODULE, config: { inner: code("sandbox().cloud") } },
      }),
    );
    await stack.up();

    async function recycle() {
      const before = await machineNames(sandbox);
      assert.equal(before.length, 1);
      await stack.nodepools("recycle", ...before).succeeds();
      return before;
    }

    const first = await recycle();
    await assertRefused(stack.nodepools("run", "--once"), /needs the driver "\.\/driver.js".*--driver/);
    await assertRefused(stack.nodepools("run", "--once", "--driver", "another"), /needs the driver/);
    assert.deepEqual(await machineNames(sandbox), first);
    await stack.nodepools("run", "--once", "--driver", MODULE, "--driver", "another").succeeds();
    assert.notDeepEqual(await machineNames(sandbox), first);

    const second = await recycle();
    Object.assign(stack.env, { NODEPOOLS_DRIVERS: `another, ${MODULE}` });
    await stack.nodepools("run", "--once").succeeds();
    assert.notDeepEqual(await machineNames(sandbox), second);

    Object.assign(stack.env, { NODEPOOLS_DRIVERS: "" });
    await stack.destroy();
    assert.deepEqual(await machineNames(sandbox), []);
  });
});
