/** The caller's side of `foreignPool`, which knows the cluster as the daemon knows the cloud. */
import { connect } from "../kubernetes/index.js";
import { Label } from "../spec/names.js";
import type { Controls } from "./api.js";

export async function addForeignPool(
  kubeconfig: string,
  request: Controls["foreignPool"],
  ...[name, count, options]: Parameters<Controls["foreignPool"]>
) {
  const cluster = connect({ kubeconfig });
  try {
    const made = await request(name, count, {
      ...options,
      version: options?.version ?? (await cluster.identify()).version,
    });
    let changed = Promise.withResolvers<void>();
    const { view } = await cluster.watch(() => changed.resolve());
    const ready = () =>
      view.nodes.all().filter((node) => node.labels[Label.gkeNodePool] === name && node.ready === "True");
    while (ready().length < count) await (changed = Promise.withResolvers()).promise;
    return made;
  } finally {
    await cluster.close();
  }
}
