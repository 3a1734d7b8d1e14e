/** The implementations of the ports, behind the little that the contract needs in order to set a scene. */
import { loadMachines } from "../../sdk/clouds/index.js";
import type { Machine, Node } from "../../sdk/engine/model/cluster.js";
import { connect } from "../../sdk/kubernetes/index.js";
import type { Cluster, MachineRequest, Machines, Owner, Watch } from "../../sdk/runtime/ports.js";
import { Simulator } from "../../sdk/simulator/index.js";
import { HOUR, MINUTE } from "../../sdk/spec/duration.js";
import { CORES } from "../real/rig/control-plane.js";
import { realRig, RIG_FOLDER } from "../real/rig/rig.js";
import { defer } from "../support/cleanup.js";
import { gkeOf } from "../support/gke.js";
import { OWNER, requestFor } from "../support/machines.js";
import { type TestSandbox, testSandbox } from "../support/sandbox.js";
import { Changes, eventually } from "../support/waiting.js";
import { workloads } from "../support/workloads.js";

interface World {
  cluster: Cluster;
  /** Where all its nodes have one version and one size, whatever was asked for. */
  version?: string;
  vcpus?: number;
  machinesOf(owner: Owner): Promise<Machines>;
  /** Lets time pass while the test's body runs. */
  run(body: Promise<void>): Promise<void>;
  /** For what no watch shows. */
  poll(check: () => Promise<unknown>): Promise<unknown>;
  deploy(app: string, replicas: number): Promise<void>;
  budget(name: string, app: string, maxUnavailable: number): Promise<void>;
  /** Deletes a node, and registers another with its name. */
  replaceNode(node: Node): Promise<void>;
  stock(family: string, count: number): Promise<void>;
  quota(family: string, vcpus: number): Promise<void>;
  loseCreateReply(): Promise<void>;
  eventReasons(): Promise<string[]>;
}

async function simulator(): Promise<World> {
  const sim = new Simulator();
  const { cluster, machines, clock } = sim.connect();
  return {
    cluster,
    machinesOf: async (owner) => machines(owner),
    run: (body) => sim.run(body, HOUR),
    async poll(check) {
      while (!(await check())) await new Promise<void>((resolve) => clock.after(MINUTE, resolve));
    },
    deploy: async (name, replicas) => sim.deploy({ name, replicas }),
    budget: async (name, app, maxUnavailable) => sim.addBudget({ name, selector: { app }, maxUnavailable }),
    async replaceNode({ name }) {
      sim.deleteNode(name);
      sim.addNode({ name });
    },
    stock: async (family, count) => sim.cloud.stock(family, count),
    quota: async (family, vcpus) => sim.cloud.quota(family, vcpus),
    loseCreateReply: async () => sim.cloud.loseReplies(),
    eventReasons: async () => sim.events.map(({ reason }) => reason),
  };
}

/** What a real API server does alike, whatever its nodes are. */
function onApiServer({ client, kubeconfig, cloud }: Pick<TestSandbox, "client" | "kubeconfig" | "cloud">) {
  const cluster = connect({ kubeconfig });
  defer(cluster.close);
  return {
    cluster,
    machinesOf: async (owner) => loadMachines(cloud, owner),
    run: (body) => body,
    poll: eventually,
    deploy: (app, replicas) => workloads(client).deploy(app, { replicas, wait: false }),
    budget: (name, app, maxUnavailable) => workloads(client).budget(app, { maxUnavailable }, { name }),
    async replaceNode({ name }) {
      await client.delete(`/api/v1/nodes/${name}`);
      await client.post("/api/v1/nodes", { metadata: { name } });
    },
    eventReasons: async () => (await client.list<{ reason: string }>("/api/v1/events")).map(({ reason }) => reason),
  } satisfies Partial<World>;
}

async function sandbox(): Promise<World> {
  const box = await testSandbox();
  return {
    ...onApiServer(box),
    stock: box.stock,
    quota: (family, vcpus) => box.quota(`${family.toUpperCase()}_CPUS`, vcpus),
    loseCreateReply: () => box.loseReplies(1),
  };
}

async function realNodes(): Promise<World> {
  const { store, server, version, ...rig } = await realRig();
  return {
    ...onApiServer(rig),
    version,
    vcpus: CORES,
    async stock(family, count) {
      store.capacity.setStock(family, count, {});
      defer(() => store.capacity.setStock(family, Infinity, {}));
    },
    async quota(family, vcpus) {
      const metric = `${family.toUpperCase()}_CPUS`;
      store.capacity.setQuota(metric, vcpus, {});
      defer(() => store.capacity.setQuota(metric, Infinity, {}));
    },
    loseCreateReply: async () => server.loseReplies(1, "instances.insert"),
  };
}

async function gke(): Promise<World> {
  const box = await testSandbox();
  return {
    ...(await sandbox()),
    machinesOf: (owner) => loadMachines(gkeOf(box).cloud, owner),
    loseCreateReply: () => box.loseReplies(1, "instanceGroupManagers.createInstances"),
  };
}

async function sceneIn(world: World) {
  const { cluster } = world;
  await cluster.install();
  const changes = new Changes();
  const watch: Watch = await cluster.watch(changes.notify);
  const machines = await world.machinesOf(OWNER);
  const until = changes.until.bind(changes);

  let made = 0;
  async function request(overrides: Partial<MachineRequest> = {}): Promise<MachineRequest> {
    const name = overrides.name ?? `web-012345-m${String(++made).padStart(3, "0")}`;
    return { ...requestFor(name), join: await cluster.issueJoinToken(name, HOUR), ...overrides };
  }

  /** Resolves once the control plane has taken its own taints off the new node. */
  function nodeOf({ providerId }: Machine): Promise<Node> {
    const isSettled = ({ ready, taints }: Node) =>
      ready === "True" && !taints.some(({ key }) => key.startsWith("node.kubernetes.io/"));
    return until(() => watch.view.nodes.by("providerId", providerId).find(isSettled));
  }

  const addNode = async (overrides?: Partial<MachineRequest>) =>
    nodeOf(await machines.create(await request(overrides)));

  /** A node that runs a Deployment called `app`. */
  async function addApp(replicas: number) {
    const node = await addNode();
    await world.deploy("app", replicas);
    const pods = () => watch.view.pods.by("workload", "Deployment default/app");
    await until(() => pods().filter(({ ready }) => ready).length === replicas);
    const [pod, ...others] = pods();
    if (!pod) throw new Error("The app has no pod");
    return { node, pod, others, pods };
  }

  return { ...world, watch, view: watch.view, changes, until, machines, request, nodeOf, addNode, addApp };
}

export type Scene = Awaited<ReturnType<typeof sceneIn>>;
type Test = (title: string, body: (scene: Scene) => Promise<void>) => void;

/** Declares the same tests once for each implementation. */
export function contract(port: string, declare: (test: Test) => void) {
  const emulated = { simulator, sandbox, ...(port === "Machines" && { "sandbox's GKE": gke }) };
  for (const [name, open] of Object.entries(RIG_FOLDER ? { "real nodes": realNodes } : emulated)) {
    describe(`the ${port} port, on the ${name}`, () =>
      declare((title, body) =>
        it(title, async () => {
          const world = await open();
          await world.run(sceneIn(world).then(body));
        }),
      ));
  }
}
