import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { applyJournal } from "../storage/paths.ts";
import { writeWhole } from "../storage/whole-file.ts";
import { counted } from "../text/plain.ts";
import { isGarbled } from "./capture.ts";
import { folderOf, statOf, statsUnder, visitAll } from "./paths.ts";
import type { Repository } from "./repository.ts";
import { makePrivateFolder, type Session, type State } from "./store.ts";
import { type Edit, type Entry, indexWith, isAbsent, isSubmodule, listEdits } from "./trees.ts";

export type Applied = { kind: "applied"; files: string[] } | { kind: "conflict"; files: string[]; why: string };

/** A file that records a change: it is written beforehand, and gets its name if the change becomes final. */
export type Receipt = { draft: string; file: string };

/**
 * The journal. New files are first written to `stage`, inside the working tree and so on its file system, and old
 * ones are moved there. After that only renames are needed, in either direction, and those work on a full disk.
 */
interface Plan extends Pick<Repository, "top" | "prefix" | "hash"> {
  stage: string;
  edits: Edit[];
  receipts: Receipt[];
}

const IN_THE_WAY = "a file was saved meanwhile, or one that git ignores is in the way";

/** Whether a file has an entry's content. A folder counts as no file. */
export function holds(hash: string, file: string, entry: Entry): boolean {
  const stats = statOf(file);
  if (!stats || stats.isDirectory()) return isAbsent(entry);
  if (isAbsent(entry) || !(entry.mode === "120000" ? stats.isSymbolicLink() : stats.isFile())) return false;
  const bytes = stats.isFile() ? fs.readFileSync(file) : fs.readlinkSync(file, "buffer");
  return createHash(hash).update(`blob ${bytes.length}\0`).update(bytes).digest("hex") === entry.id;
}

function removeIfHollow(folder: string): boolean {
  const entries = fs.readdirSync(folder, { withFileTypes: true });
  const isHollow = entries.every((entry) => entry.isDirectory() && removeIfHollow(join(folder, entry.name)));
  if (isHollow) fs.rmdirSync(folder);
  return isHollow;
}

function makeRealFolder(top: string, folder: string): boolean {
  if (folder === "") return true;
  if (!makeRealFolder(top, folderOf(folder))) return false;
  const path = join(top, folder.slice(0, -1));
  if (!statOf(path)) fs.mkdirSync(path);
  return fs.lstatSync(path).isDirectory();
}

/** Moves a file into the tree, unless that would replace something or write through a link. */
function moveIn(source: string, top: string, path: string): boolean {
  if (!makeRealFolder(top, folderOf(path))) return false;
  const present = statOf(join(top, path));
  if (present && !(present.isDirectory() && removeIfHollow(join(top, path)))) return false;
  fs.renameSync(source, join(top, path));
  return true;
}

/** Like git, this leaves no emptied folder behind, except one in which a process is working. */
function prune({ top, prefix }: Plan, emptied: string): void {
  try {
    for (let folder = emptied; !prefix.startsWith(folder); folder = folderOf(folder)) {
      fs.rmdirSync(join(top, folder));
    }
  } catch {
    // It is not empty.
  }
}

/** Gives the path at which it had to stop, if any. */
async function swap({ top, hash, stage, edits }: Plan): Promise<string | undefined> {
  let obstacle: string | undefined;
  await visitAll(edits, (edit, index) => {
    if (obstacle) return;
    if (!isAbsent(edit.old)) {
      const old = join(stage, `old-${index}`);
      // Checking after the move leaves no moment in which a save could be missed.
      if (statsUnder(top)(edit.path)) fs.renameSync(join(top, edit.path), old);
      if (!holds(hash, old, edit.old)) obstacle = edit.path;
    }
    if (!obstacle && !isAbsent(edit.new) && !moveIn(join(stage, `new-${index}`), top, edit.path)) obstacle = edit.path;
  });
  return obstacle;
}

/** May be cut short and run again. Gives the paths that someone has changed since, which it leaves as they are. */
async function swapBack(plan: Plan): Promise<string[]> {
  const { top, hash, stage } = plan;
  const left: string[] = [];
  if (!statOf(join(stage, "ready"))) return left;
  await visitAll([...plan.edits.entries()].reverse(), ([index, edit]) => {
    const [old, fresh, file] = [join(stage, `old-${index}`), join(stage, `new-${index}`), join(top, edit.path)];
    if (!isAbsent(edit.new) && !statOf(fresh)) {
      if (!holds(hash, file, edit.new)) return void left.push(edit.path);
      fs.renameSync(file, fresh);
    }
    if (statOf(old) && !moveIn(old, top, edit.path)) left.push(edit.path);
    if (isAbsent(edit.old)) prune(plan, folderOf(edit.path));
  });
  return left;
}

function issue(receipts: Receipt[]): void {
  for (const { draft, file } of receipts) if (statOf(draft)) fs.renameSync(draft, file);
}

/** A stage is renamed first, since one that was half removed would be misread. */
async function close(folder: string, { stage, receipts }: Plan): Promise<void> {
  if (statOf(stage)) fs.renameSync(stage, `${stage}-done`);
  if (statOf(`${stage}-final`)) issue(receipts);
  for (const spent of [`${stage}-done`, `${stage}-final`]) await rm(spent, { recursive: true, force: true });
  fs.rmSync(applyJournal(folder), { force: true });
}

/** Takes back an apply that was cut short. No other apply may be running with this folder. */
export async function recover(folder: string): Promise<string | undefined> {
  if (!fs.existsSync(applyJournal(folder))) return undefined;
  const plan: Plan = JSON.parse(fs.readFileSync(applyJournal(folder), "utf8"));
  const outcome = statOf(plan.stage) ? "has been taken back" : "needed no repair";
  const left = await swapBack(plan);
  await close(folder, plan);
  const exceptions = left.length > 0 ? ` Changed since, and left as found: ${left.join(", ")}.` : "";
  return `An interrupted change to ${counted(plan.edits.length, "file")} in ${plan.top} ${outcome}.${exceptions}`;
}

/** Gives a checked-out file its permissions. Whether it can be run stays as the tree says. */
export function setMode(file: string, mode: number | undefined): void {
  const stats = mode === undefined ? undefined : statOf(file);
  if (mode === undefined || !stats?.isFile()) return;
  const runnable = mode & 0o100 ? mode : mode | ((mode & 0o444) >> 2);
  fs.chmodSync(file, stats.mode & 0o100 ? runnable : mode & 0o666);
}

async function writeStage(session: Session, { stage, edits }: Plan, target: State): Promise<void> {
  makePrivateFolder(stage);
  const numbered = edits.map((edit, index) => ({ ...edit, path: `new-${index}` }));
  const env = await indexWith(session, undefined, numbered);
  await session.git(["checkout-index", "--all", `--prefix=${stage}/`], { env });
  const modes = new Map(target.modes);
  await visitAll(edits, ({ path }, index) => setMode(join(stage, `new-${index}`), modes.get(path)));
  fs.writeFileSync(join(stage, "ready"), "");
}

interface ApplyOptions {
  isDisposable?(path: string): boolean;
  receipts?: Receipt[];
}

/** Takes the session's working tree from one state to another, wholly or not at all. `folder` holds the journal. */
export async function apply(
  session: Session,
  folder: string,
  [from, to]: [State, State],
  { isDisposable, receipts = [] }: ApplyOptions = {},
): Promise<Applied> {
  const { top, prefix, hash } = session.repository;
  const all = (await listEdits(session, [from.tree, to.tree])).filter(
    (edit) => !isSubmodule(edit) && !isGarbled(edit.path),
  );
  if (all.length === 0) {
    issue(receipts);
    return { kind: "applied", files: [] };
  }
  // Deletions go first, to make room where a file and a folder change places.
  const edits = all.toSorted((one, other) => Number(isAbsent(other.new)) - Number(isAbsent(one.new)));
  const stat = statsUnder(top);
  const deleted = new Set(edits.filter((edit) => isAbsent(edit.new)).map(({ path }) => path.toLowerCase()));
  const obstacles: string[] = [];
  await visitAll(edits, ({ path, old }) => {
    // Where the file system ignores case, a file's new name finds the old file, which is about to go.
    if (isAbsent(old) && deleted.has(path.toLowerCase())) return;
    if (stat(path) ? holds(hash, join(top, path), old) : isAbsent(old)) return;
    if (isAbsent(old) && isDisposable?.(path)) fs.rmSync(join(top, path));
    else obstacles.push(path);
  });
  if (obstacles.length > 0) return { kind: "conflict", files: obstacles, why: IN_THE_WAY };

  const plan: Plan = { top, prefix, hash, edits, receipts, stage: join(top, `.dede-applying-${randomUUID()}`) };
  await writeWhole(applyJournal(folder), JSON.stringify(plan));
  let obstacle: string | undefined;
  try {
    await writeStage(session, plan, to);
    obstacle = await swap(plan);
    // After this, nothing is taken back.
    if (!obstacle) fs.renameSync(plan.stage, `${plan.stage}-final`);
  } finally {
    await recover(folder);
  }
  if (obstacle) return { kind: "conflict", files: [obstacle], why: IN_THE_WAY };
  const emptied = new Set(edits.filter((edit) => isAbsent(edit.new)).map(({ path }) => folderOf(path)));
  await visitAll([...emptied], (folder) => prune(plan, folder));
  return { kind: "applied", files: all.map(({ path }) => path) };
}
