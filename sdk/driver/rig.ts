import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { DriverMachines } from "../clouds/module.js";
import type { Machine, Node } from "../engine/model/cluster.js";
import type { Join, MachineRequest, Owner } from "../runtime/ports.js";
import { MINUTE, SECOND } from "../spec/duration.js";
import { Label, machinePrefix } from "../spec/names.js";
import type { Shape } from "../spec/shape.js";

/** A cloud with no machines, for one check. The caller removes what the check leaves in it. */
export interface Rig {
  machinesOf(owner: Owner): DriverMachines | Promise<DriverMachines>;
  zones: readonly [string, string];
  /** A type that both zones offer. */
  shape: Shape;
  /** A type of another family. */
  otherMachineType: string;
  /** The nodes' Kubernetes version. */
  version: string;
  /** Whether `otherMachineType` is sold as Spot. Default: false. */
  spot?: boolean;
  /** Default: a token that no cluster takes. */
  join?(machine: string): Promise<Join>;
  /** Resolves once `check` gives true. Default: it asks each second, for a minute. */
  poll?(check: () => Promise<boolean>): Promise<unknown>;

  // A check that needs one of these is skipped without it.
  /** The machine's node, once it is Ready and has no taints of Kubernetes' own. */
  nodeOf?(machine: Machine): Promise<Pick<Node, "labels" | "taints" | "version" | "allocatable">>;
  /** Sells out the family of `shape`. */
  sellOut?(): Promise<void>;
  /** Limits the family of `shape` in the first zone's region. */
  setQuota?(vcpus: number): Promise<void>;
  /** Lets the next create take effect, and drops its reply. */
  loseCreateReply?(): Promise<void>;
}

export interface Check {
  title: string;
  /** Rejects if the driver fails it. */
  run(rig: Rig): Promise<"passed" | "skipped">;
}

export const OWNER: Owner = { pool: "web", id: "0123456789abcdef" };

const NO_JOIN: Join = {
  token: "abcdef.0123456789abcdef",
  apiServer: "127.0.0.1:6443",
  caCertHash: `sha256:${"0".repeat(64)}`,
  clusterVersion: "1.34.1",
};

async function pollBriefly(check: () => Promise<boolean>) {
  for (const deadline = Date.now() + MINUTE; !(await check()); await sleep(SECOND)) {
    if (Date.now() > deadline) throw new Error("The driver's list has not caught up within a minute");
  }
}

async function sceneOn(rig: Rig) {
  const [zone] = rig.zones;
  const templateOf = (machineType: string, spot?: boolean) => ({
    version: rig.version,
    nodeConfig: { machineType, spot },
  });
  let made = 0;
  async function request(changes: Partial<MachineRequest> = {}): Promise<MachineRequest> {
    const name = changes.name ?? `${machinePrefix(OWNER.pool, OWNER.id)}m${String(++made).padStart(3, "0")}`;
    return {
      name,
      requestId: randomUUID(),
      zone,
      revision: "r1",
      template: templateOf(rig.shape.machineType),
      labels: { [Label.pool]: OWNER.pool },
      taints: [],
      join: (await rig.join?.(name)) ?? NO_JOIN,
      ...changes,
    };
  }
  const machines = await rig.machinesOf(OWNER);
  /** The list, once it has at least this many machines. */
  async function listed(count: number) {
    const check = async () => (await machines.list()).length >= count;
    await (rig.poll ? rig.poll(check) : pollBriefly(check));
    return machines.list();
  }
  return { machines, zone, templateOf, request, listed };
}

type Scene = Awaited<ReturnType<typeof sceneOn>>;

export const check = <Needed extends keyof Rig = never>(
  title: string,
  body: (scene: Scene, rig: Rig & Required<Pick<Rig, NoInfer<Needed>>>) => Promise<void>,
  needs?: Needed,
): Check => ({
  title,
  async run(rig) {
    if (needs && !rig[needs]) return "skipped";
    await body(await sceneOn(rig), rig as Rig & Required<Pick<Rig, Needed>>);
    return "passed";
  },
});
