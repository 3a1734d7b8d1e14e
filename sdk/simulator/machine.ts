import type { Machine, Node } from "../engine/model/cluster.js";
import type { MachineRequest, Owner } from "../runtime/ports.js";
import { GPU_RESOURCE } from "../spec/names.js";
import type { Demand } from "./capacity.js";
import { type Nodes, shapeOrGuess } from "./nodes.js";
import type { Kubelet } from "./pods.js";
import type { World } from "./world.js";

/** A machine, with what only the cloud knows of it. The simulator changes it in place. */
export interface SimulatedMachine extends Machine {
  owner: Owner;
  /** Absent from a machine that was copied from a real cloud. */
  request?: MachineRequest;
  /** The name of its node, once it has joined. */
  node?: string;
  /** The reservation that it uses. */
  reservation?: string;
  /** What it holds of the cloud's stock, quota and reservations. */
  demand?: Demand;
  /** A runner has been told that it exists. */
  reported: boolean;
  goneAt?: number;
}

/** How one machine turns out. Times are in milliseconds. */
export interface Behaviour extends Omit<Kubelet, "up"> {
  neverJoins?: boolean;
  boot?: number;
  /** From joining until its GPUs are registered. */
  gpuDelay?: number;
  /** A NoSchedule taint that it joins with, and loses after a time. */
  startupTaint?: { key: string; lasts: number };
  /** Taints that it joins with besides the pool's, and keeps. */
  taints?: Node["taints"];
  /** The kubelet's version, if not the one asked for. */
  version?: string;
  /** Labels that its node has besides the pool's, and what it offers if not the catalogue's estimate. */
  like?: Pick<Node, "labels" | "allocatable">;
}

export function behaviourOfImage({ template }: MachineRequest): Behaviour {
  const { image = "" } = template.nodeConfig;
  return { neverJoins: image.includes("never-joins"), breaksPods: image.includes("breaks-pods") };
}

/** Registers the machine's node, and plays out the rest of its start. */
export function join(world: World, nodes: Nodes, machine: Machine, request: MachineRequest, behaviour: Behaviour) {
  const { name, zone, machineType, providerId } = machine;
  const { template } = request;
  const labels = { ...behaviour.like?.labels, ...request.labels };
  const { startupTaint, gpuDelay, version = template.version } = behaviour;
  const { catalogue } = world.settings;
  const resources =
    behaviour.like?.allocatable ??
    catalogue.allocatable(shapeOrGuess(catalogue, machineType), {
      maxPods: template.maxPodsPerNode,
      diskSizeGb: template.nodeConfig.diskSizeGb,
      gpus: template.nodeConfig.guestAccelerators?.[0]?.count,
    });
  const taints = [...request.taints, ...(behaviour.taints ?? [])];
  if (startupTaint) taints.push({ key: startupTaint.key, value: "", effect: "NoSchedule" });
  const atFirst = gpuDelay ? { ...resources, [GPU_RESOURCE]: 0 } : resources;
  nodes.register(
    { name, zone, machineType, providerId, labels, taints, version, allocatable: atFirst },
    { ...behaviour, up: true },
  );

  const stillThere = () => machine.state === "running" && world.view.nodes.get(name);
  world.after(gpuDelay || Infinity, () => {
    const node = stillThere();
    if (node) nodes.put({ ...node, allocatable: resources });
  });
  world.after(startupTaint?.lasts ?? Infinity, () => {
    const node = stillThere();
    if (node) nodes.put({ ...node, taints: node.taints.filter(({ key }) => key !== startupTaint?.key) });
  });
}
