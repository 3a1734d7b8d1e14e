import type { Join } from "../runtime/ports.js";
import type { World } from "./world.js";

/** Bootstrap tokens, one for each machine. */
export class Tokens {
  /** Every token there has been. */
  readonly issued = new Set<string>();
  private readonly byMachine = new Map<string, string>();
  private readonly expiries = new Map<string, number>();

  constructor(private readonly world: World) {}

  issue(machine: string, ttl: number): Join {
    const serial = String(this.issued.size).padStart(6, "0");
    const token = this.byMachine.get(machine) ?? `${serial}.0123456789${serial}`;
    this.issued.add(token);
    this.byMachine.set(machine, token);
    this.expiries.set(token, this.world.now() + ttl);
    return {
      token,
      apiServer: "simulated.invalid:6443",
      caCertHash: `sha256:${"0".repeat(64)}`,
      clusterVersion: this.world.settings.version,
    };
  }

  revoke(machine: string) {
    this.expiries.delete(this.byMachine.get(machine) ?? "");
    this.byMachine.delete(machine);
  }

  isValid = (token: string) => (this.expiries.get(token) ?? -Infinity) > this.world.now();

  /** The machines whose token would still let a node in. */
  outstanding = () => [...this.byMachine].filter(([, token]) => this.isValid(token)).map(([machine]) => machine);
}
