/**
 * A driver whose cloud is a folder: each machine is a JSON file, which a provisioner of yours would turn into a host.
 * Replace the file calls with your cloud's API.
 */
import { randomUUID } from "node:crypto";
import { link, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Driver, type Failure, type Machine, MachineError, type Shape } from "pulumi-nodepools/driver";

const SHAPES: Shape[] = [
  { machineType: "small-2", vcpus: 2, memoryGb: 8, arch: "amd64" },
  { machineType: "large-8", vcpus: 8, memoryGb: 32, arch: "amd64" },
];

const refusal = (kind: Failure["kind"], message: string) => new MachineError({ kind, scope: "all", message });
const except = (code: string) => (error: NodeJS.ErrnoException) => {
  if (error.code !== code) throw refusal("unknown", `The folder cannot be used: ${error.code}`);
};

const driver: Driver = ({ folder }, owner) => {
  if (typeof folder !== "string") throw refusal("invalid", "config.folder is required");
  const fileOf = (name: string) => join(folder, `${name}.json`);

  async function get({ name }: { name: string }) {
    const text = await readFile(fileOf(name), "utf8").catch(except("ENOENT"));
    const entry = text ? (JSON.parse(text) as { owner: string; machine: Machine }) : undefined;
    return entry?.owner === owner.id ? entry.machine : undefined;
  }

  return {
    get,
    shapes: async () => SHAPES,

    async create({ name, zone, revision, template, labels, taints, join: credentials }) {
      const { machineType, spot } = template.nodeConfig;
      if (spot || !SHAPES.some((it) => it.machineType === machineType))
        throw refusal("invalid", `${machineType} is not on offer${spot ? " as Spot" : ""}`);
      const id = randomUUID();
      const providerId = `folder://${id}`;
      const machine: Machine = {
        name,
        id,
        zone,
        providerId,
        revision,
        machineType,
        spot: false,
        state: "running",
        createdAt: Date.now(),
      };
      // The host must register its node with `providerId` and these.
      const node = { version: template.version, labels, taints, ...credentials };
      // A link is atomic and fails on a taken name, so a repeated request makes no second machine.
      const draft = join(folder, id);
      await writeFile(draft, JSON.stringify({ owner: owner.id, machine, node }), { mode: 0o600 });
      await link(draft, fileOf(name))
        .catch(except("EEXIST"))
        .finally(() => rm(draft));
      const made = await get({ name });
      if (!made) throw refusal("invalid", `${name} belongs to another pool`);
      return made;
    },

    async list() {
      const names = (await readdir(folder)).flatMap((file) => /^(.+)\.json$/.exec(file)?.[1] ?? []);
      return (await Promise.all(names.map((name) => get({ name })))).filter((machine) => machine !== undefined);
    },

    async delete(machine) {
      if ((await get(machine))?.id === machine.id) await rm(fileOf(machine.name), { force: true });
    },
  };
};

export default driver;
