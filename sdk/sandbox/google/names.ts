/** How Google names and links its resources. */
export const PROJECT = "nodepools-sandbox";

/** The one GKE cluster. */
export const [LOCATION, CLUSTER] = ["us-central1", "sandbox"] as const;

/** Links name Google's host, as real ones do. Clients parse them and never follow them. */
export const link = (path: string) => `https://www.googleapis.com/compute/v1/${path}`;
export const zonePath = (zone: string) => `projects/${PROJECT}/zones/${zone}`;
export const instancePath = ({ zone, name }: { zone: string; name: string }) => `${zonePath(zone)}/instances/${name}`;

/** A request may name a resource by its URL, its path or its bare name. */
export const lastSegment = (reference: string) => reference.slice(reference.lastIndexOf("/") + 1);

let lastId = 2n ** 62n + BigInt(Date.now()) * 1000n;

/** Ids ascend, all have 19 digits, and are too large for a JavaScript number, as Google's are. */
export const nextId = () => String(++lastId);
