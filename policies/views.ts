/** Ours and Google's resources in common terms. Fields are read on demand, so an unknown one stops only its readers. */
import { shapeOf } from "../sdk/clouds/google/catalogue.js";
import type { ClassInput } from "../sdk/spec/compute-class.js";
import type { GkeClassInput } from "../sdk/spec/gke-class/index.js";
import type { GkeRule } from "../sdk/spec/gke-class/rule.js";
import { familyOf } from "../sdk/spec/google-names.js";
import type { PoolInput } from "../sdk/spec/pool.js";
import { guarded, ifKnown } from "./unknowns.js";

/** Our pools have Google's field names, so one type serves both. */
export type PoolProps = Partial<Omit<PoolInput, "nodeConfig">> & {
  nodeConfig?: Partial<PoolInput["nodeConfig"]>;
  initialNodeCount?: number;
  namePrefix?: string;
  location?: string;
};

interface ClusterProps extends PoolProps {
  nodePools?: PoolProps[];
  removeDefaultNodePool?: boolean;
  enableAutopilot?: boolean;
  clusterAutoscaling?: { autoProvisioningDefaults?: PoolProps };
}

interface Common {
  /** Who runs it. */
  engine: "nodepools" | "gke";
  /** What its fields' paths start with. */
  at: string;
  name(): string | undefined;
}

export interface PoolView extends Common {
  kind: "pool";
  props: PoolProps;
  zones(): number;
}

export interface ClassView extends Common {
  kind: "class";
  props: Partial<Omit<ClassInput, keyof GkeClassInput>> & Partial<GkeClassInput>;
}

/** What a cluster gives the pools that GKE creates by itself. */
interface DefaultsView extends Common {
  kind: "defaults";
  props: Pick<PoolProps, "upgradeSettings" | "drain">;
}

export type View = PoolView | ClassView | DefaultsView;

/** GKE spreads a regional cluster over three zones unless it is told otherwise. */
const zonesOf = ({ nodeLocations }: PoolProps, home: PoolProps) =>
  nodeLocations?.length ?? home.nodeLocations?.length ?? (/\d$/.test(home.location ?? "") ? 3 : 1);

function poolView(engine: View["engine"], read: () => PoolProps, at = "", home = read()): PoolView {
  return {
    kind: "pool",
    engine,
    at,
    get props() {
      return read();
    },
    name: () => read().name,
    zones: () => zonesOf(read(), home),
  };
}

const rootPool = (engine: View["engine"], props: PoolProps) => poolView(engine, () => props);

function clusterViews(cluster: ClusterProps): View[] {
  // An unknown list counts as one pool of which nothing can be read.
  const length = ifKnown(() => cluster.nodePools?.length ?? 0) ?? 1;
  const inline = Array.from({ length }, (_, index) =>
    poolView("gke", () => cluster.nodePools?.[index] ?? {}, `nodePools[${index}].`, cluster),
  );
  const defaultPool = (): View[] => {
    if (cluster.removeDefaultNodePool || cluster.enableAutopilot || length) return [];
    return [{ ...rootPool("gke", cluster), name: () => "default-pool" }];
  };
  const defaults = (): View[] => {
    const props = cluster.clusterAutoscaling?.autoProvisioningDefaults;
    const at = "clusterAutoscaling.autoProvisioningDefaults.";
    return props ? [{ kind: "defaults", engine: "gke", at, props, name: () => undefined }] : [];
  };
  return [...inline, ...(ifKnown(defaultPool) ?? []), ...(ifKnown(defaults) ?? [])];
}

/** Throws if the resource's whole `spec` is unknown. */
export function viewsOf({ type, props }: { type: string; props: object }): View[] {
  switch (type) {
    case "pulumi-nodejs:dynamic/nodepools:NodePool":
      return [rootPool("nodepools", guarded(props))];
    case "gcp:container/nodePool:NodePool":
      return [rootPool("gke", guarded(props))];
    case "gcp:container/cluster:Cluster":
      return clusterViews(guarded(props));
    case "pulumi-nodejs:dynamic/nodepools:ComputeClass": {
      const own = guarded<ClassView["props"]>(props);
      return [{ kind: "class", engine: "nodepools", at: "", props: own, name: () => own.name }];
    }
    case "kubernetes:cloud.google.com/v1:ComputeClass": {
      const object = guarded<{ metadata?: { name?: string }; spec?: ClassView["props"] }>(props);
      return [
        { kind: "class", engine: "gke", at: "spec.", props: object.spec ?? {}, name: () => object.metadata?.name },
      ];
    }
    default:
      return [];
  }
}

/** The most nodes that a pool can have. */
export function largestSize(pool: PoolView) {
  const { props } = pool;
  const total = props.autoscaling?.totalMaxNodeCount;
  return total || (props.autoscaling?.maxNodeCount ?? props.nodeCount ?? props.initialNodeCount ?? 0) * pool.zones();
}

/** One kind of machine that a pool or class can get. */
export interface Offering {
  field: string;
  family(): string | undefined;
  gpu(): string | undefined;
  kmsKey: { field: string; isSet(): boolean };
}

const gpuOf = (machineType?: string) => (machineType ? shapeOf(machineType)?.gpu?.type : undefined);

/** What GKE takes when a pool names no type. */
const GKE_MACHINE_TYPE = "e2-medium";

function ownChoice({ props }: PoolView): Offering {
  return {
    field: "nodeConfig",
    family: () => familyOf(props.nodeConfig?.machineType ?? GKE_MACHINE_TYPE),
    gpu: () =>
      props.nodeConfig?.guestAccelerators?.find((it) => it.count)?.type ?? gpuOf(props.nodeConfig?.machineType),
    kmsKey: { field: "nodeConfig.bootDiskKmsKey", isSet: () => Boolean(props.nodeConfig?.bootDiskKmsKey) },
  };
}

type Rule = Pick<GkeRule, "machineFamily" | "machineType" | "gpu" | "storage">;

function ruleChoice({ props }: PoolView | ClassView, field: string, rule: Rule): Offering {
  return {
    field,
    family: () => rule.machineFamily ?? (rule.machineType && familyOf(rule.machineType)),
    gpu: () => rule.gpu?.type ?? gpuOf(rule.machineType),
    kmsKey: {
      field: `${field}.storage.bootDiskKMSKey`,
      isSet: () => Boolean(rule.storage?.bootDiskKMSKey ?? props.nodeConfig?.bootDiskKmsKey),
    },
  };
}

/** A rule that names pools is left out: those are judged as pools. */
export function choicesOf(view: View): Offering[] {
  if (view.kind === "defaults") return [];
  const list = view.kind === "pool" ? "fallback" : "priorities";
  const rules: Rule[] = ifKnown(() => (view.kind === "pool" ? view.props.fallback : view.props.priorities)) ?? [];
  const others = [...rules.keys()].flatMap((index) => {
    const rule = ifKnown(() => rules[index]);
    return !rule || "nodepools" in rule ? [] : ruleChoice(view, `${list}[${index}]`, rule);
  });
  return view.kind === "pool" ? [ownChoice(view), ...others] : others;
}
