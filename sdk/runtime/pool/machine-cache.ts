import type { Machine } from "../../engine/model/cluster.js";
import type { Machines } from "../ports.js";

type Place = Pick<Machine, "name" | "zone">;

/** A pool's machines as far as is known. Lists lag, so a machine leaves only once it has been asked for by name. */
export class MachineCache {
  private readonly known = new Map<string, Machine>();
  private readonly deleted = new Set<string>();

  all = () => [...this.known.values()];

  put(machine: Machine | undefined) {
    if (machine && !this.deleted.has(machine.id)) this.known.set(machine.name, machine);
    return machine;
  }

  remove({ name, id }: Machine) {
    this.deleted.add(id);
    if (this.known.get(name)?.id === id) this.known.delete(name);
  }

  /** `expected` are the machines that the record and the nodes speak of. */
  async refresh(machines: Machines, expected: readonly Place[], zones?: readonly string[]) {
    const listed = new Map((await machines.list(zones)).map((machine) => [machine.name, machine]));
    const before = new Map(this.known);
    const named = new Map([...expected, ...before.values()].map((place) => [place.name, place]));
    // The list is believed where it agrees with what we knew.
    const isDoubtful = ({ name }: Place) => {
      const [now, then] = [listed.get(name), before.get(name)];
      return !now || !named.has(name) || (then !== undefined && (now.id !== then.id || now.state !== then.state));
    };
    const doubtful = [...new Map([...named, ...listed]).values()].filter(isDoubtful);
    const found = await Promise.all(doubtful.map(async (place) => [place.name, await machines.get(place)] as const));
    for (const [name, machine] of new Map([...listed, ...found])) {
      if (this.known.get(name) !== before.get(name)) continue;
      if (machine) this.put(machine);
      else this.known.delete(name);
    }
    for (const id of this.deleted) if (this.deleted.size > 10_000) this.deleted.delete(id);
  }
}
