import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Pi } from "../../harness/pi.ts";
import { bounded, eventually } from "../../harness/waiting.ts";
import { afterWrites } from "../after-writes.ts";
import type { Findings } from "../findings.ts";
import { listOf, stopUnopenedPanes, untilReported } from "../listing.ts";
import type { Random } from "../random.ts";
import { markOf } from "../register.ts";
import { delegateCall, goalOf, type Stage } from "../stage.ts";
import { fillDisk, makeRoom } from "./disks.ts";
import { mastersEdit, shareOf } from "./edits.ts";
import type { WritersModel } from "./model.ts";
import type { Round } from "./plans.ts";
import { FOLDERS, pictureOf } from "./repository.ts";

interface Scene {
  round: Round;
  stage: Stage;
  model: WritersModel;
  random: Random;
  findings: Findings;
  /** The folders that can be made full. */
  disks: string[];
  pi: Pi;
}

const foldersOf = ({ sandbox }: Stage) => ["", ...FOLDERS].map((folder) => join(sandbox.project, folder));

const callOf = ({ writers, runtime, background }: Round) =>
  delegateCall(
    writers.map(({ id }) => ({ id, goal: goalOf(id), profile: "worker", worktree: true, ...markOf(id) })),
    { runtime, background },
  );

/** Resolves when no writer is at work, or the master has gone. */
async function allEnded({ pi, model }: Scene, seconds: number) {
  await Promise.race([model.mayAnswer.promise, pi.exited]);
  const isOver = async () => (await listOf(pi)).every(({ isBusy }) => !isBusy) || sleep(200, false);
  await eventually(seconds, isOver).catch(() => {});
}

/** Resolves a few writes into the next landing, or with `latest` if none comes. */
async function whileApplying({ stage, random }: Scene, mostWrites: number, latest: Promise<unknown>) {
  const { promise, resolve } = Promise.withResolvers<void>();
  const unwatch = afterWrites(foldersOf(stage), 1 + random.below(mostWrites), resolve);
  await Promise.race([promise, latest]);
  unwatch();
}

/** Has the master start the writers and make its edits. Gives the ids of those that were made. */
async function direct(scene: Scene) {
  const { round, stage, model, pi } = scene;
  const begun = pi.waitFor(({ type }) => type === "tool_execution_start");
  const replies = round.mastersEdits.map((edit, at) => async () => {
    if (at === 0) await model.working.promise;
    else {
      model.mayAnswer.resolve();
      await whileApplying(scene, 2, allEnded(scene, 60));
    }
    return mastersEdit(edit);
  });
  const run = stage.ask(pi, "MASTER: go on.", [{ calls: [callOf(round)] }, ...replies]);
  await bounded("The master's reply", 60, Promise.race([begun, run]));
  const ends = replies.length > 0 ? await bounded("The master's edits", 120, run) : [];
  const edits = ends.filter(({ toolName }) => toolName === "edit");
  return { run, made: round.mastersEdits.filter((_, at) => edits[at]?.isError === false) };
}

async function timeToStrike(scene: Scene) {
  const { round, model, random } = scene;
  if (round.step === "copying") return sleep(random.below(600));
  await model.working.promise;
  model.mayAnswer.resolve();
  if (round.step === "applying") return whileApplying(scene, round.trouble === "kill" ? 100 : 2, allEnded(scene, 120));
  await model.answering.promise;
  await sleep(random.below(600));
}

async function kill(scene: Scene) {
  const { round, stage, random, findings, pi } = scene;
  const killsPanes = round.runtime === "pane" && random.percent(75);
  stage.noteProcesses();
  await bounded("The wait for a kill", 150, timeToStrike(scene));
  if (killsPanes) for (const { id } of round.writers) stage.register.kill(id);
  pi.kill("SIGKILL");
  await pi.exited;
  const tree = pictureOf(stage.sandbox.project);
  if (round.writers.every((writer) => ["all", "none"].includes(shareOf(tree, writer)))) return;
  findings.count("kills that left a change half applied");
  if (random.percent(50)) return;
  await stage.killWhileReturning(foldersOf(stage), 1 + random.below(20));
  findings.count("more kills while repairing");
}

/** The disk stays full until the writers have ended, unless they wait for room. */
async function fill(scene: Scene) {
  const { round, model, random, disks } = scene;
  const full = random.percent(30) ? disks : [String(random.among(disks))];
  await bounded("The wait for a full disk", 150, timeToStrike(scene));
  for (const disk of full) fillDisk(disk, random.percent(30) ? 0 : random.below(round.step === "copying" ? 400 : 50));
  model.mayAnswer.resolve();
  await allEnded(scene, 10);
  for (const disk of full) makeRoom(disk);
}

/** Gives the master that is running afterwards, and the edits that the master has made. */
export async function play(scene: Scene) {
  const { round, stage, model, random } = scene;
  const { trouble } = round;
  const sessionFile = String((await scene.pi.state()).sessionFile);
  async function restart(limitsFileSize = false) {
    await bounded("Quitting", 30, scene.pi.stop());
    scene.pi = await stage.returnTo(sessionFile, { limitsFileSize });
  }

  if (trouble === "size limit") await restart(true);
  const { run, made } = await direct(scene);
  if (trouble === "kill") await Promise.all([kill(scene), run.catch(() => {})]);
  if (trouble === "full disk") await Promise.all([fill(scene), bounded("A call", 300, run)]);
  model.mayAnswer.resolve();
  if (trouble !== "kill") await bounded("A call", 300, run).then(() => untilReported(scene.pi));
  if (trouble === "kill" || trouble === "size limit" || (trouble === "full disk" && random.percent(30)))
    await restart();
  if (trouble === "kill") await stopUnopenedPanes(scene.pi);
  return { pi: scene.pi, mastersEdits: made };
}
