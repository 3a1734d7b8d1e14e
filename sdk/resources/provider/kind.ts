/** What sets pools and compute classes apart, for the hooks that serve both. */
import type { z } from "zod";
import type { Source } from "../../kubernetes/index.js";
import type { Holder, Ownership } from "../../runtime/store/ownership.js";
import type { Cluster, Docs } from "../../runtime/ports.js";
import type { Session } from "../../runtime/session.js";
import type { Cloud } from "../../spec/cloud.js";
import type { DELETION_POLICIES } from "../../spec/pool.js";
import type { Props } from "./inputs.js";

/** What it takes to find the machines and delete them. A resource and its claim both have it. */
export interface DeletionTarget extends Source {
  name: string;
  cloud: Cloud;
  teardown?: boolean;
  deletionPolicy?: (typeof DELETION_POLICIES)[number];
  clusterId?: string;
}

export interface Common extends Omit<DeletionTarget, "clusterId"> {
  version?: string;
}

export interface Preview {
  lines: string[];
  /** Why the update would be refused: it removes nodes whose pods have nowhere else to go. */
  refusal?: string;
}

export type OwnedDocs = Docs<Holder>;

export interface Deletable {
  /** As a sentence starts with it. */
  title: string;
  docs(cluster: Cluster): OwnedDocs;
  /** Deletes it and its machines while the cluster answers. */
  remove(session: Session, target: DeletionTarget, holder: Holder, teardown: boolean): Promise<void>;
  /** The pools that may hold its machines, as far as is known without the cluster. */
  poolsInCloud(target: DeletionTarget): Promise<{ pools: string[]; isComplete: boolean }>;
}

export interface ResourceKind<Input> extends Deletable {
  schema: z.ZodType;
  outputNames: string[];
  outputs(cluster: Cluster, name: string): Promise<object>;
  /** Why the cluster needs a run although the inputs are as before. A failed update leaves no other trace. */
  drift(cluster: Cluster, input: Input, stored: Props<Input>): Promise<string | undefined>;
  /** The valid inputs that this cloud's driver cannot honour. */
  beyondDriver?(input: Input): Promise<{ field: string; message: string }[]>;
  /** Adds the defaults that depend on the cluster, or on the inputs that the resource had. */
  withDefaults?(input: Input, before: Input | undefined): Promise<Input>;
  /** Tells of the nodes that are already there, and gives the faults that only the cluster can show. */
  checkWayIn?(input: Input, isNew: boolean): Promise<string[]>;
  /** The inputs differ in a way that may remove nodes. */
  isResized?(before: Input, after: Input): boolean;
  /** What an update would do to the one that is called `name` now. */
  preview(cluster: Cluster, name: string, input: Input): Promise<Preview>;
  /** The pools whose machines may be replaced once this input is written. */
  rolling(session: Session, input: Input): string[];
  write(session: Session, input: Input, ownership: Ownership): Promise<void>;
  work(session: Session, input: Input): Promise<void>;
  /** Writes again whatever a drain needs and the cluster has lost. */
  restore(session: Session, input: Input, holder: Holder): Promise<void>;
}
