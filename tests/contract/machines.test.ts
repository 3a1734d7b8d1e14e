import assert from "node:assert/strict";
import { conformance, type Rig } from "../../sdk/driver/index.js";
import { HOUR } from "../../sdk/spec/duration.js";
import { ZONE } from "../support/machines.js";
import { contract, type Scene } from "./worlds.js";

const rigOf = ({ vcpus = 4, version = "1.34.1", ...scene }: Scene): Required<Rig> => ({
  machinesOf: scene.machinesOf,
  zones: [ZONE, "europe-west1-b"],
  shape: { machineType: `n2-standard-${vcpus}`, vcpus, memoryGb: 4 * vcpus, arch: "amd64" },
  otherMachineType: "n2d-standard-2",
  version,
  spot: true,
  join: (name) => scene.cluster.issueJoinToken(name, HOUR),
  poll: scene.poll,
  nodeOf: scene.nodeOf,
  sellOut: () => scene.stock("n2", 0),
  setQuota: (vcpus) => scene.quota("n2", vcpus),
  loseCreateReply: scene.loseCreateReply,
});

contract("Machines", (test) => {
  for (const { title, run } of conformance)
    test(title, async (scene) => assert.equal(await run(rigOf(scene)), "passed"));
});
