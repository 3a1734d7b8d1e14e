/** The rig's network: one bridge, on which machine N is 10.200.0.N and routes for its pods in 10.201.N.0/24. */
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { networkInterfaces } from "node:os";

/** The control plane, the emulated Compute Engine and its metadata server. */
export const GATEWAY = "10.200.0.1";
export const PODS = "10.201.0.0/16";
export const SERVICES = "10.202.0.0/24";

export const addressOf = (number: number) => `10.200.0.${number}`;
export const podRangeOf = (number: number) => `10.201.${number}.0/24`;

const ip = (...commands: string[]) => execFileSync("ip", ["-batch", "-"], { input: commands.join("\n") });

export function createNetwork() {
  // It lists only the interfaces that are up, and a new namespace has none.
  if (Object.keys(networkInterfaces()).length)
    throw new Error("Real nodes need a network of their own: start this through tests/real/enter.ts");
  ip(
    "link set lo up",
    // A bridge with no address of its own takes that of a port, and loses packets whenever that port goes.
    "link add rig address 02:00:00:00:00:01 type bridge",
    `address add ${GATEWAY}/24 dev rig`,
    "link set rig up",
    "route add default dev rig",
  );
  writeFileSync("/proc/sys/net/ipv4/ip_forward", "1");
}

/** Gives the process's network namespace an `eth0` on the bridge. */
export const plugIn = (pid: number, number: number) =>
  ip(
    `link add machine${number} type veth peer name eth0 netns ${pid}`,
    `link set machine${number} master rig up`,
    `route replace ${podRangeOf(number)} via ${addressOf(number)}`,
  );
