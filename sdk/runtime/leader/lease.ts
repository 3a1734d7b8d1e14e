import { Conflict, type Doc, type Lease } from "../ports.js";
import type { Session } from "../session.js";

/** One runner's claim on one lease. Another's lease expires by the time since we last saw it change, so skewed clocks do no harm. */
export class LeaseLock {
  private doc?: Doc<Lease>;
  private seenAt = 0;
  private validUntil = 0;
  private cancelRenewal?: () => void;
  private writing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly session: Session,
    private readonly name: string,
  ) {}

  /** We stop a third of the duration before another runner may start, which leaves time for calls in flight. */
  get held() {
    return this.session.clock.now() < this.validUntil && !this.session.signal.aborted;
  }

  get holder() {
    return this.doc?.spec.holder;
  }

  /** Its holder has been seen to renew it. Until then it may be dead, and its work only look finished. */
  seenRenewed = false;

  /** Takes the lease if it is free, and then keeps renewing it. `onLoss` follows a renewal that failed for good. */
  async acquire(onLoss: () => void): Promise<boolean> {
    const { cluster, clock, id } = this.session;
    const doc = await cluster.leases.get(this.name);
    if (doc?.resourceVersion !== this.doc?.resourceVersion) {
      this.seenAt = clock.now();
      this.seenRenewed = this.doc !== undefined;
    }
    this.doc = doc;
    const taken = doc?.spec.holder && doc.spec.holder !== id && clock.now() < this.seenAt + doc.spec.duration;
    if (taken || !(await this.write(id))) return false;
    this.keepRenewing(onLoss);
    return true;
  }

  /** A lease that cannot be released expires. */
  async release(remove = false) {
    this.cancelRenewal?.();
    this.cancelRenewal = undefined;
    await this.writing;
    if (this.doc?.spec.holder === this.session.id && this.validUntil > this.session.clock.now()) {
      await (remove ? this.session.cluster.leases.remove(this.doc) : this.write("")).catch(() => undefined);
    }
    this.validUntil = 0;
  }

  private keepRenewing(onLoss: () => void) {
    const { clock, cluster, leaseDuration, id } = this.session;
    const renew = async () => {
      if (!this.held || (await this.write(id))) return;
      // A conflict may be with our own last renewal, whose reply was lost.
      this.doc = await cluster.leases.get(this.name);
      if (this.holder !== id || !(await this.write(id))) this.validUntil = 0;
    };
    this.cancelRenewal = clock.after(leaseDuration / 5, () => {
      this.writing = renew()
        .catch(() => undefined)
        .then(() => this.cancelRenewal && (this.held ? this.keepRenewing(onLoss) : onLoss()));
    });
  }

  private async write(holder: string): Promise<boolean> {
    const { cluster, clock, leaseDuration: duration } = this.session;
    const lease = { holder, renewedAt: clock.now(), duration };
    try {
      this.doc = await (this.doc
        ? cluster.leases.replaceSpec(this.doc, lease)
        : cluster.leases.create(this.name, lease));
    } catch (error) {
      if (error instanceof Conflict) return false;
      throw error;
    }
    this.validUntil = holder ? lease.renewedAt + (duration * 2) / 3 : 0;
    return true;
  }
}
