import assert from "node:assert/strict";
import { DAY, duration, formatDuration, HOUR, MINUTE, parseDuration } from "../../sdk/spec/duration.js";
import { problemsOf } from "../../sdk/spec/parse.js";

describe("a duration", () => {
  it("is read in any one unit, with its fraction", () => {
    assert.deepEqual(["3600s", "90m", "1.5h", "3d", "3.5s", "250ms", "0s"].map(parseDuration), [
      HOUR,
      90 * MINUTE,
      90 * MINUTE,
      3 * DAY,
      3500,
      250,
      0,
    ]);
  });

  it("is never guessed at", () => {
    for (const text of ["", "60", "1h30m", "-1s", "1.5 hours", "1e3s", ".5h", "1H", "1s\n"]) {
      assert.equal(parseDuration(text), undefined, text);
    }
  });

  it("names its range when it is outside it", () => {
    const [problem] = problemsOf(duration({ min: MINUTE, max: DAY }), "2d");
    assert.equal(problem?.message, "must be between 1m and 1d");
  });

  it("is shown in its two largest units", () => {
    assert.deepEqual([0, 250, 59_600, 90 * MINUTE, DAY + HOUR + MINUTE].map(formatDuration), [
      "0s",
      "250ms",
      "1m",
      "1h 30m",
      "1d 1h",
    ]);
  });
});
