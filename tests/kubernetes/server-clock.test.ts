import assert from "node:assert/strict";
import { ServerClock } from "../../sdk/kubernetes/server-clock.js";
import { MINUTE, SECOND } from "../../sdk/spec/duration.js";
import { defer } from "../support/cleanup.js";

describe("the API server's clock", () => {
  const header = (time: number) => new Date(time).toUTCString();

  /** This machine's clock stands at 0, so `now` gives the offset. */
  beforeEach(() => {
    const { now } = Date;
    Date.now = () => 0;
    defer(() => (Date.now = now));
  });

  it("follows a reply that shows it to be wrong, and then does not jitter", () => {
    const clock = new ServerClock();
    for (const jitter of [0, SECOND, -SECOND, 2 * SECOND]) {
      clock.observe(header(15 * MINUTE + jitter), 0, 0);
      assert.equal(clock.now(), 15 * MINUTE + SECOND / 2);
    }
    clock.observe(header(-MINUTE), 0, 0);
    assert.equal(clock.now(), -MINUTE + SECOND / 2);
  });

  it("is not moved by a reply that was slow to arrive, or that has no date", () => {
    const clock = new ServerClock();
    clock.observe(header(-30 * SECOND), -30 * SECOND, 0);
    clock.observe("undefined", 0, 0);
    assert.equal(clock.now(), 0);
  });
});
