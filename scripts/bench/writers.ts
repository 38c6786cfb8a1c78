import { equal, ok } from "node:assert/strict";
import { existsSync, globSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { FullReply } from "../harness/model.ts";
import { eventually } from "../harness/waiting.ts";
import { call, dedeCall, inProcess, scouts } from "./contenders.ts";
import { answerTo, checkAnswered, lanesIn, type Master, NOTE_FILE, withMaster } from "./master.ts";
import { format, type Report } from "./report.ts";
import { manyFiles, type Repository, withRepository } from "./repository.ts";

const FIRST = "A writer's two snapshots, first in the session (ms)";
const LATER = "A writer's two snapshots, later (ms)";
const STORED = "Snapshot stores after read-only lanes";
const START = "A worktree's start, not streamed (ms)";
const STREAMED = "A worktree's start, after a call streamed over 3 s (ms)";
const BEGUN = "Copies begun while the call is being written";
const git = { name: "git worktree add" };

const stored = ({ sandbox }: Master, pattern: string) =>
  globSync(join(sandbox.agentDir, "dede/projects/*/work", pattern));

/** One lane that makes one tool call. `readyMs` runs from the end of the master's call to that call's result. */
export async function oneStep(master: Master, fields: object, step: FullReply, streamMs = 0) {
  let readyAt = Number.NaN;
  master.child = ({ toolResults: [result], lastUser, receivedAt }) => {
    if (!result) return step;
    readyAt = receivedAt;
    return result.isError ? result.text : answerTo(lastUser);
  };
  const tasks = master.newTasks(1);
  // Pi's start would otherwise hide the snapshot or the copy, which is made meanwhile.
  const reply = dedeCall(scouts(tasks, fields), { runtime: inProcess.name });
  let copiesBegun = 0;
  const count = () => {
    copiesBegun = stored(master, "*/copies/*/tree").length;
  };
  const { ms, endedAt, news, events } = await master.say({ ...reply, streamMs, onEnd: count });
  checkAnswered(tasks, news);
  return { ms, readyMs: readyAt - endedAt, copiesBegun, lane: lanesIn(events)[0] };
}

export const READ = call("read", { path: "note.txt" });

/** A copy that is still being removed would slow whatever is timed next. */
export async function copiesGone(master: Master) {
  ok(await eventually(300, () => stored(master, "*/copies/*").length === 0), "A copy was not removed");
}

async function edit(master: Master, { folder }: Repository, worktree = false, streamMs = 0) {
  const note = join(folder, "note.txt");
  const step = call("edit", { path: "note.txt", edits: [{ oldText: "trope", newText: "graph" }] });
  const done = await oneStep(master, { profile: "worker", worktree }, step, streamMs);
  equal(done.lane?.changes?.added, 1, `The change was not measured: ${done.lane?.unmeasured}`);
  equal(done.lane?.landing?.applied, worktree || undefined);
  ok(readFileSync(note, "utf8").includes("graph"), "The change is not in the tree");
  writeFileSync(note, NOTE_FILE["note.txt"]);
  await copiesGone(master);
  return done;
}

async function snapshotsAndCopies(master: Master, project: Repository) {
  await oneStep(master, {}, READ);
  const reader = await oneStep(master, {}, READ);
  const stores = stored(master, "*").length;
  const [first, later] = [await edit(master, project), await edit(master, project)];
  ok(stored(master, "*").length > 0, "The snapshots are not where they were looked for");
  const [plain, streamed] = [await edit(master, project, true), await edit(master, project, true, 3000)];
  return {
    [STORED]: stores,
    [FIRST]: first.ms - reader.ms,
    [LATER]: later.ms - reader.ms,
    [START]: plain.readyMs - reader.readyMs,
    [STREAMED]: streamed.readyMs - reader.readyMs,
    [BEGUN]: streamed.copiesBegun,
  };
}

async function worktreeAdd(project: Repository) {
  const folder = join(project.folder, "../added");
  const startedAt = performance.now();
  project.git("worktree", "add", "--quiet", "--detach", folder);
  const ms = performance.now() - startedAt;
  ok(existsSync(join(folder, "note.txt")));
  rmSync(folder, { recursive: true });
  project.git("worktree", "prune");
  return { [START]: ms, [STREAMED]: ms };
}

export async function writers(report: Report) {
  const files = report.isQuick ? 200 : 20_000;
  await withRepository(manyFiles(files), (project) =>
    report.sample([git, inProcess], (each) =>
      each === git
        ? worktreeAdd(project)
        : withMaster(inProcess, (master) => snapshotsAndCopies(master, project), { cwd: project.folder }),
    ),
  );
  report.bound([STORED, inProcess], "=", 0);
  for (const row of [FIRST, LATER]) report.bound([row, inProcess], "≤", 600);
  for (const row of [START, STREAMED]) report.ratio([row, inProcess], 1, [row, git]);
  report.bound([BEGUN, inProcess], "=", 1);
  report.notes.push(
    `The repository has ${format(files)} files of 1 KB, and the writer edits one at once. Snapshots are its overhead less a reader's. A worktree's start runs from the end of the call to the result of that edit, less the same for a reader. Git has its default settings.`,
  );
}
