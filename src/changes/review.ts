import type { Span } from "../contract/result.ts";
import { capture, isGarbled, type LeftOut, readStatus } from "./capture.ts";
import { runGit, splitRecords } from "./git.ts";
import { borrowIndex } from "./reader.ts";
import { checkNotIgnored, commitOf, type Repository } from "./repository.ts";
import type { Snapshots } from "./snapshots.ts";
import type { Session } from "./store.ts";
import {
  describe,
  type Edit,
  type FileChange,
  isRealEdit,
  isSubmodule,
  listEdits,
  narrow,
  patchOf,
  reversed,
  type TreePair,
  treeWith,
} from "./trees.ts";

export interface Diffs {
  files: (FileChange & { diff: string })[];
  leftOut: LeftOut[];
}

export interface DiffOptions {
  signal?: AbortSignal;
  /** Without it, every path is wanted. */
  isWanted?: ((path: string) => boolean) | undefined;
}

const MiB = 1024 * 1024;
const DIFF_MiB = { file: 1, kept: 8, read: 32 };

async function startingPoint(repository: Repository, base?: string): Promise<string | undefined> {
  const head = await commitOf(repository, "HEAD");
  if (base === undefined) return head;
  const named = JSON.stringify(base);
  const commit = /^[-^]|\0/.test(base) ? undefined : await commitOf(repository, base).catch(() => undefined);
  if (!commit) throw new Error(`${named} is not a branch, tag or commit of this repository`);
  // In the middle of a merge, the tree holds the other side's commits too.
  const merging = await commitOf(repository, "MERGE_HEAD");
  const commits = [commit, head, merging].filter((each) => each !== undefined);
  const shared = head && (await runGit(repository.top, ["merge-base", ...commits], { mayDecline: true })).text.trim();
  if (!shared) throw new Error(`${named} and HEAD share no history here; a shallow clone may need a deeper fetch`);
  return shared;
}

function splitByFile(patch: string): string[] {
  const parts: string[] = [];
  let lastHeader = "";
  for (const part of patch.split(/(?<=\n)(?=diff --git )/)) {
    const header = part.slice(0, part.indexOf("\n"));
    // A file that became a link, or the reverse, is printed as a deletion and an addition.
    parts.push(header === lastHeader ? (parts.pop() ?? "") + part : part);
    lastHeader = header;
  }
  return parts;
}

/** Half of a rename would look like a whole new file. */
async function select(session: Session, trees: TreePair, isWanted: (path: string) => boolean): Promise<TreePair> {
  const names = (await describe(session, trees)).map(({ path, from }) => (from ? [path, from] : [path]));
  const wanted = new Set(names.filter((paths) => paths.some(isWanted)).flat());
  return narrow(session, trees, ({ path }) => wanted.has(path));
}

async function diffsOf(session: Session, whole: TreePair, { isWanted }: DiffOptions): Promise<Diffs> {
  const trees = isWanted ? await select(session, whole, isWanted) : whole;
  const patch = await patchOf(session, trees, DIFF_MiB.read * MiB);
  const texts = splitByFile(patch.text);
  if (patch.cut) texts.pop();
  const diffs: Diffs = { files: [], leftOut: [] };
  let room = DIFF_MiB.kept * MiB;
  for (const [index, file] of (await describe(session, trees)).entries()) {
    const diff = texts[index];
    const bytes = Buffer.byteLength(diff ?? "");
    const leaveOut = (why: string): number => diffs.leftOut.push({ path: file.path, why });
    if (file.binary) leaveOut("binary, or too large to compare");
    else if (bytes > DIFF_MiB.file * MiB) leaveOut(`its diff is larger than ${DIFF_MiB.file} MiB`);
    else if (diff === undefined || bytes > room) leaveOut(`the whole diff is larger than ${DIFF_MiB.kept} MiB`);
    else {
      diffs.files.push({ ...file, diff });
      room -= bytes;
    }
  }
  return diffs;
}

/**
 * What a commit of everything would change: against HEAD, or against the merge base with `base`.
 * The `base` that it gives is the commit that was compared with, or git's empty tree before the first commit.
 */
export async function changesSince(
  { store }: Snapshots,
  base?: string,
  options: DiffOptions = {},
): Promise<Diffs & { base: string }> {
  const commit = await startingPoint(store.repository, base);
  return store.session({ asCommitted: true, signal: options.signal }, async (session) => {
    borrowIndex(session);
    const start = commit ?? (await treeWith(session, undefined, []));
    const staged = await session.git(["diff-index", "--cached", "--name-only", "-z", start]);
    const undone = new Set(splitRecords(staged.text));
    const status = await readStatus(session, "checked");
    checkNotIgnored(store.repository, status.ignored);
    const now = await capture(session, status);
    const reasons = new Map(now.leftOut.map(({ path, why }) => [path, why]));
    const trees = await narrow(session, [start, now.tree], (edit) => {
      undone.delete(edit.path);
      if (isSubmodule(edit)) reasons.set(`${edit.path}/`, "submodule");
      else if (isGarbled(edit.path)) reasons.set(edit.path, "its name is not UTF-8");
      return !isSubmodule(edit) && !reasons.has(edit.path);
    });
    for (const path of undone) if (!reasons.has(path)) reasons.set(path, "its change is staged, but not in the file");
    const { files, leftOut } = await diffsOf(session, trees, options);
    const unread = [...reasons].flatMap(([path, why]) => (options.isWanted?.(path) === false ? [] : { path, why }));
    return { base: start, files, leftOut: [...unread, ...leftOut] };
  });
}

/** Joins each file's edits where one begins as the last ended. Where others came between, it goes on in a new layer. */
function layersOf(edits: Edit[]): Edit[][] {
  const layers: Map<string, Edit>[] = [];
  for (const edit of edits) {
    const at = layers.findLastIndex((layer) => layer.has(edit.path));
    const last = layers[at]?.get(edit.path);
    if (last?.new.id === edit.old.id) last.new = edit.new;
    else layers[at + 1] = (layers[at + 1] ?? new Map()).set(edit.path, edit);
  }
  return layers.map((layer) => [...layer.values()]);
}

/** The net change of writers' turns, oldest first, with nothing that anyone else did before, between or after them. */
export function changesIn({ store }: Snapshots, spans: Span[], options: DiffOptions = {}): Promise<Diffs> {
  return store.session({ signal: options.signal }, async (session) => {
    const edits: Edit[][] = [];
    for (const { before, after, except } of spans) {
      const [from, to, others] = [store.load(before), store.load(after), new Set(except)];
      const isReal = isRealEdit(store.repository.top, from, to);
      const all = await listEdits(session, [from.tree, to.tree]);
      edits.push(all.filter((edit) => isReal(edit) && !others.has(edit.path)));
    }
    const layers: Diffs[] = [];
    for (const layer of layersOf(edits.flat())) {
      const before = await treeWith(session, undefined, layer.map(reversed));
      layers.push(await diffsOf(session, [before, await treeWith(session, undefined, layer)], options));
    }
    return { files: layers.flatMap(({ files }) => files), leftOut: layers.flatMap(({ leftOut }) => leftOut) };
  });
}
