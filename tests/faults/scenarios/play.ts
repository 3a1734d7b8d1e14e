/** Plays a scenario as an operator would. It throws if a guarantee breaks, or if what can finish does not. */
import assert from "node:assert/strict";
import { deletePool, steerPool } from "../../../sdk/runtime/pool/operations.js";
import type { Session } from "../../../sdk/runtime/session.js";
import { control, printing } from "../../../sdk/runtime/run/manager.js";
import { UserError } from "../../../sdk/spec/errors.js";
import { Annotation } from "../../../sdk/spec/names.js";
import type { PoolInput } from "../../../sdk/spec/pool.js";
import { type Verb, VERBS } from "../../../sdk/spec/stored.js";
import { isRefusal, OWNERSHIP, retryInCalm, update } from "../../support/update.js";
import { programsOf } from "./program.js";
import { canFinish, cannotFinish } from "./prospects.js";
import type { Disturbance, Fault, Scenario } from "./scenario.js";
import type { Runner, Target } from "./target.js";

/** An update may fail over these, since they take nodes away or tell it to stop. It must outlast all others. */
const UPSETTING: Fault["what"][] = ["a preemption", "a partition", "a stockout", ...VERBS];

const isVerb = (what: string): what is Verb => (VERBS as readonly string[]).includes(what);

class Play {
  readonly output: string[] = [];
  private readonly programs: ReturnType<typeof programsOf>;
  private readonly runners: Runner[] = [];
  private readonly crashes: unknown[] = [];
  private upset = false;

  constructor(
    private readonly scenario: Scenario,
    private readonly target: Target,
  ) {
    this.programs = programsOf(scenario, target.cloud, target.durations);
  }

  /** Gives the error that the last update has ended with, if any. */
  async run() {
    const { scenario, target } = this;
    assert.equal(await this.endOf(this.startUpdate(this.programs.before), "up"), undefined);
    await target.deploy(scenario.apps);
    if (scenario.cordoned) await this.editNode(0, { unschedulable: true });

    let runner = this.startChange();
    for (const { after, what } of scenario.faults) {
      const due = target.writes() + after;
      await target.wait(runner.done, () => target.writes() >= due);
      this.print(`The scenario strikes with ${what}`);
      if (what !== "a kill") await this.strike(what, after);
      else runner = this.restart(runner);
    }
    let failure = await this.endOf(runner);
    if (!this.upset) this.expect(failure);
    if (scenario.faults.length) this.expect((failure = await this.recover()));
    if (!failure) await this.assertChanged();
    assert.deepEqual(this.crashes, []);
    return failure;
  }

  stop() {
    for (const runner of this.runners.splice(0)) runner.kill();
  }

  private print = (line: string) => {
    this.output.push(line);
    this.target.tell((judge) => judge.text("a printed line", line));
  };

  private start(kind: string, work: (session: Session) => Promise<unknown>) {
    const runner = this.target.start(kind, work);
    runner.done.catch((error: Error) => (isRefusal(error) ? this.print(error.message) : this.crashes.push(error)));
    this.runners.push(runner);
    return runner;
  }

  private startUpdate = (program: PoolInput) =>
    this.start("pulumi", (session) => update(session, program, this.print, this.target.tell));

  private startChange = () =>
    this.scenario.change.kind === "destroy"
      ? this.start("pulumi", (session) => deletePool(session, "web", OWNERSHIP, false, this.print))
      : this.startUpdate(this.programs.after);

  private startCommand = (verb: Verb) => this.start("cli", (session) => steerPool(session, "web", verb, this.print));

  private restart(runner: Runner) {
    runner.kill();
    return this.startChange();
  }

  private async editNode(index: number, change: Parameters<Target["edit"]>[1]) {
    const nodes = await this.target.nodes();
    const node = nodes[index % nodes.length];
    if (node) await this.target.edit(node.name, change);
  }

  private async strike(what: Exclude<Fault["what"], "a kill">, index: number) {
    const onFailure = (message: string) => void this.crashes.push(message);
    let struck = true;
    if (what === "a controller")
      this.start("controller", (it) => control(it, printing(it, this.print, onFailure), { onLead: () => {} }));
    else if (what === "a recycle") await this.editNode(index, { annotations: { [Annotation.recycle]: "true" } });
    else if (isVerb(what)) this.startCommand(what);
    else struck = await this.target.disturb(what satisfies Disturbance);
    this.upset ||= struck && UPSETTING.includes(what);
  }

  private async endOf(
    { done }: Runner,
    command: "up" | "destroy" = this.scenario.change.kind === "destroy" ? "destroy" : "up",
  ) {
    const ending = done.then(
      () => undefined,
      (error: Error) => error,
    );
    const ended = await this.target.wait(ending);
    const error = ended ? await ending : new UserError(`${command} has not ended`);
    if (error && !isRefusal(error)) throw error;
    const result = !ended ? "overdue" : error ? "failed" : "succeeded";
    this.target.tell((judge) => judge.outcome({ pool: "web", command, result }));
    return error;
  }

  private async recover() {
    this.stop();
    await this.target.calm();
    const isRollingBack = /Rolling back/.test(this.output.findLast((line) => /Roll(ing|ed) back/.test(line)) ?? "");
    const resume = () => this.target.wait(this.startCommand("resume").done);
    return retryInCalm(() => this.endOf(this.startChange()), resume, isRollingBack);
  }

  private expect(failure: Error | undefined) {
    // Out of reach of the API server, a runner that is only starting has nothing to wait with.
    if (failure && !(failure instanceof UserError)) return;
    if (canFinish(this.scenario)) assert.ok(!failure, `It can finish safely, and did not: ${failure?.message}`);
    if (cannotFinish(this.scenario)) assert.ok(failure, "It cannot finish, and has succeeded");
  }

  private async assertChanged() {
    const { nodeCount = 0, nodeLocations, version } = this.programs.after;
    const count = this.scenario.change.kind === "destroy" ? 0 : nodeCount * nodeLocations.length;
    const versions = (await this.target.nodes()).map((node) => node.version);
    assert.deepEqual(versions, Array(count).fill(version), `It has succeeded with the nodes at ${versions.join(", ")}`);
    this.target.tell((judge) => judge.atRest("web"));
  }
}

/** Gives how the change has ended. */
export async function play(scenario: Scenario, target: Target): Promise<"finished" | "stopped"> {
  const play = new Play(scenario, target);
  try {
    // A broken guarantee says more than what followed from it, so the verdict's error is the one that is thrown.
    const failure = await play.run().finally(() => {
      play.stop();
      return target.verdict();
    });
    return failure ? "stopped" : "finished";
  } catch (error) {
    const story = [(error as Error).message, "", JSON.stringify(scenario), ...play.output.slice(-40)];
    throw new Error(story.join("\n"), { cause: error });
  }
}
