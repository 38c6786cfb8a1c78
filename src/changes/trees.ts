import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { isGarbled, SNAPSHOT_LIMITS } from "./capture.ts";
import { joinRecords, SUBMODULE, splitRecords } from "./git.ts";
import { folderOf, identityOf, statsUnder, within } from "./paths.ts";
import type { Session, State } from "./store.ts";

export interface FileChange {
  /** From the repository's top. */
  path: string;
  kind: "added" | "deleted" | "modified" | "renamed";
  from?: string;
  added: number;
  removed: number;
  binary?: boolean;
}

/** What a tree holds at a path, in git's terms. Where it holds nothing, both are all zeros. */
export interface Entry {
  mode: string;
  id: string;
}

export interface Edit {
  path: string;
  old: Entry;
  new: Entry;
}

export type TreePair = [before: string, after: string];

const KINDS: Record<string, FileChange["kind"]> = { A: "added", D: "deleted", R: "renamed" };
const DIFF = [
  "-c",
  `core.bigFileThreshold=${SNAPSHOT_LIMITS.fileBytes}`,
  "diff-tree",
  "-r",
  "--ignore-submodules=none",
];

export const isAbsent = (entry: Entry): boolean => entry.mode === "000000";
export const isSubmodule = (edit: Edit): boolean => edit.old.mode === SUBMODULE || edit.new.mode === SUBMODULE;
export const reversed = (edit: Edit): Edit => ({ path: edit.path, old: edit.new, new: edit.old });

export async function listEdits({ git }: Session, [before, after]: TreePair, flags: string[] = []): Promise<Edit[]> {
  if (before === after) return [];
  const { text } = await git([...DIFF, "-z", ...flags, before, after]);
  return [...text.matchAll(/([^\0]*)\0([^\0]*)\0/g)].map(([, header = "", path = ""]) => {
    const [oldMode = "", newMode = "", oldId = "", newId = ""] = header.slice(1).split(" ");
    return { path, old: { mode: oldMode, id: oldId }, new: { mode: newMode, id: newId } };
  });
}

/** Makes a test that fails for a file that only came into sight or went out of it, as when .gitignore changes. */
export function isRealEdit(top: string, before: State, after: State): (edit: Edit) => boolean {
  const [wasUnseen, isUnseen, stat] = [within(before.unseen), within(after.unseen), statsUnder(top)];
  const identities = new Set<string | undefined>(before.identities);
  const wasMoved = (path: string): boolean =>
    identities.size > 0 && path !== "" && (identities.has(identityOf(top, path)) || wasMoved(folderOf(path)));
  const mayExist = (path: string): boolean => {
    try {
      return stat(path)?.isDirectory() === false;
    } catch {
      return true;
    }
  };
  return (edit) => {
    if (isSubmodule(edit) || isGarbled(edit.path)) return false;
    if (isAbsent(edit.old)) return !wasUnseen(edit.path) && !wasMoved(edit.path);
    return !(isAbsent(edit.new) && isUnseen(edit.path) && mayExist(edit.path));
  };
}

/** Makes an index of `tree`, or of nothing, with the edits made in turn. Gives the variables that select it. */
export async function indexWith(
  session: Session,
  tree: string | undefined,
  edits: Edit[],
): Promise<Record<string, string>> {
  const env = { GIT_INDEX_FILE: join(session.scratch, randomUUID()) };
  if (tree) await session.git(["read-tree", tree], { env });
  const input = joinRecords(edits.map((edit) => `${edit.new.mode} ${edit.new.id}\t${edit.path}`));
  if (input) await session.git(["update-index", "-z", "--index-info"], { env, input });
  return env;
}

export async function treeWith(session: Session, tree: string | undefined, edits: Edit[]): Promise<string> {
  if (tree && edits.length === 0) return tree;
  const env = await indexWith(session, tree, edits);
  return (await session.git(["write-tree", "--missing-ok"], { env })).text.trim();
}

/** Two trees that differ by the wanted edits alone. Unlike a list of paths, they always fit on a command line. */
export async function narrow(session: Session, trees: TreePair, wanted: (edit: Edit) => boolean): Promise<TreePair> {
  const all = await listEdits(session, trees);
  const edits = all.filter(wanted);
  if (edits.length === all.length) return trees;
  return [await treeWith(session, undefined, edits.map(reversed)), await treeWith(session, undefined, edits)];
}

export async function describe({ git }: Session, [before, after]: TreePair): Promise<FileChange[]> {
  if (before === after) return [];
  const records = splitRecords((await git([...DIFF, "-z", "-M", "--raw", "--numstat", before, after])).text);
  const files: FileChange[] = [];
  let at = 0;
  const next = (): string => records[at++] ?? "";
  while (records[at]?.startsWith(":")) {
    const kind = KINDS[next().split(" ")[4]?.[0] ?? ""] ?? "modified";
    const source = kind === "renamed" ? { from: next() } : {};
    files.push({ path: next(), kind, ...source, added: 0, removed: 0 });
  }
  // The counts follow in the same order, and those of a rename are followed by its two names.
  for (const file of files) {
    const [added, removed] = next().split("\t");
    Object.assign(file, added === "-" ? { binary: true } : { added: Number(added), removed: Number(removed) });
    if (file.kind === "renamed") at += 2;
  }
  return files;
}

/** Its files come in the order that `describe` gives. */
export const patchOf = ({ git }: Session, trees: TreePair, maxBytes: number): ReturnType<Session["git"]> =>
  git([...DIFF, "-p", "-M", ...trees], { maxBytes });

/** Copies borrowed objects into the store, out of reach of the person's `git gc`. */
export async function pack({ git, objects }: Session, lines: string[], flags: string[] = []): Promise<void> {
  const input = `${lines.join("\n")}\n`;
  await git(
    ["pack-objects", "-q", "--non-empty", "--window=0", "--compression=1", ...flags, join(objects, "pack/pack")],
    { input },
  );
}

/** Keeps both sides of each changed file, and the folders above them. */
export async function keepEdits(session: Session, trees: TreePair): Promise<void> {
  const edits = (await listEdits(session, trees, ["-t"])).filter((edit) => !isSubmodule(edit));
  const entries = edits.flatMap((edit) => [edit.old, edit.new]).filter((entry) => !isAbsent(entry));
  if (entries.length > 0) await pack(session, [...trees, ...entries.map(({ id }) => id)]);
}
