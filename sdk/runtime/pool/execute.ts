/** Carries out the engine's actions through the ports. */
import type { Action, HookAnswer, HookCall } from "../../engine/model/actions.js";
import type { PoolSecret } from "../../spec/stored.js";
import type { MachineCache } from "./machine-cache.js";
import { isHeld } from "../status/overview.js";
import { Conflict, type Machines } from "../ports.js";
import type { Session } from "../session.js";
import { leaseAndSecretName } from "./resource.js";

export interface ActionDeps {
  session: Session;
  pool: string;
  sealed: PoolSecret;
  machines: Machines;
  cache: MachineCache;
  mayAct(): boolean;
}

const NO_JOIN = { token: "", apiServer: "", caCertHash: "", clusterVersion: "" };

async function callHook({ session, sealed, pool }: ActionDeps, call: HookCall): Promise<HookAnswer> {
  const { point, index, id, node, zone, cause } = call;
  const { http, cronJob = "" } = sealed.hooks?.[point]?.[index] ?? {};
  if (http) {
    const { passed, detail } = await session.post(http, { hook: point, id, pool, node, zone, cause });
    return { state: passed ? "passed" : "pending", detail };
  }
  const [namespace = "", name = ""] = cronJob.split("/");
  const env = { NODE_NAME: node, NODEPOOLS_POOL: pool, NODEPOOLS_HOOK: point, NODEPOOLS_CAUSE: cause };
  return session.cluster.runCronJob({ namespace, name }, id, env);
}

export async function execute(deps: ActionDeps, action: Action): Promise<unknown> {
  const { session, machines, cache } = deps;
  const { cluster } = session;
  switch (action.kind) {
    case "createMachine": {
      const { kind: _kind, tokenLife, ...request } = action;
      const join = machines.joinsUnaided ? NO_JOIN : await cluster.issueJoinToken(action.name, tokenLife);
      if (!deps.mayAct()) throw new Conflict("the lease was lost");
      const created = machines.create({ ...request, join }).catch(async (error: unknown) => {
        // A list may have shown the machine while the cloud still looked for capacity.
        const seen = cache.all().find(({ name }) => name === action.name);
        if (seen && !(await machines.get(seen).catch(() => seen))) cache.remove(seen);
        throw error;
      });
      return cache.put(await created);
    }
    case "findMachine":
      return cache.put(await machines.get(action));
    case "deleteMachine": {
      await machines.delete(action.machine);
      // Another machine may have taken the name, and with it the Node that would be deleted next.
      const successor = await machines.get(action.machine);
      cache.remove(action.machine);
      cache.put(successor);
      return undefined;
    }
    case "revokeToken":
      return machines.joinsUnaided ? undefined : cluster.revokeJoinToken(action.machine);
    case "listShapes":
      return machines.shapes(action.zone);
    case "measureHeadroom":
      return machines.headroom(action.zone, action.template);
    case "patchNode":
      return cluster.patchNode(action.node, action.patch);
    case "listPods":
      await cluster.podsOn(action.node);
      return undefined;
    case "evict":
      return cluster.evict(action.pod, action.gracePeriod);
    case "deletePod":
      return cluster.deletePod(action.pod, action.gracePeriod);
    case "deleteNode":
      return cluster.deleteNode(action.node);
    case "releasePod":
      return cluster.releasePod(action.pod, deps.pool);
    case "returnPod":
      return cluster.returnPod(action.pod);
    case "findRefusal":
      return cluster.podRefusalOf(action.owner);
    case "findRunner":
      return isHeld(await cluster.leases.get(leaseAndSecretName(action.pool)), session.clock.now());
    case "probe":
      return session.probe(action.check, deps.sealed.checks);
    case "callHook":
      return callHook(deps, action);
    case "listPools":
      await cluster.pools.list();
      return undefined;
  }
}
