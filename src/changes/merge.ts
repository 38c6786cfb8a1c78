import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { splitRecords } from "./git.ts";
import { checkCanMerge } from "./repository.ts";
import type { Session, State } from "./store.ts";
import { type Edit, listEdits, reversed, type TreePair, treeWith } from "./trees.ts";

/** Git puts these names on conflict markers, and after "~" on a file that has to stand aside. */
const CHILD = "dede-child";
const PERSON = "dede-person";
const MARKER = `^(<{7}|>{7}) (${CHILD}|${PERSON})`;
const ASIDE = new RegExp(`~(${CHILD}|${PERSON})$`);

export const ownName = (path: string): string => path.replace(ASIDE, "");

/** The edits are those to be carried over: all that lie between the two states, or some. */
export interface Change {
  before: State;
  after: State;
  edits: Edit[];
}

export interface Merged {
  state: State;
  conflicts: string[];
}

export async function commitTree({ git }: Session, tree: string, parent?: string): Promise<string> {
  const parents = parent ? ["-p", parent] : [];
  return (await git(["commit-tree", ...parents, "-m", "The working state", tree])).text.trim();
}

async function mergeTrees(session: Session, [before, after]: TreePair, onto: string): Promise<[string, string[]]> {
  if (before === onto) return [after, []];
  await checkCanMerge();
  const base = await commitTree(session, before);
  writeFileSync(join(session.scratch, "refs/heads", CHILD), await commitTree(session, after, base));
  writeFileSync(join(session.scratch, "refs/heads", PERSON), await commitTree(session, onto, base));
  const command = ["-c", "merge.directoryRenames=false", "merge-tree", "--write-tree", "-z", "--no-messages"];
  const { text, declined, warnings } = await session.git([...command, CHILD, PERSON], { mayDecline: true });
  const [tree, ...records] = splitRecords(text);
  if (!tree || (declined && records.length === 0)) throw new Error(`git could not merge: ${warnings.trim()}`);
  const sides = records.map((record) => {
    const [, mode = "", id = "", stage, path = ""] = /^(\d+) (\w+) (\d)\t(.*)$/s.exec(record) ?? [];
    return { stage, path, entry: { mode, id } };
  });
  // A binary file or a link can hold no markers. Git keeps the child's, so the person's is put beside it.
  const marked = new Set((await listEdits(session, [after, declined ? tree : after])).map(({ path }) => path));
  const unmarked = new Set(
    sides.filter(({ stage, path }) => stage === "2" && !marked.has(path)).map(({ path }) => path),
  );
  const beside = sides
    .filter(({ stage, path }) => stage === "3" && unmarked.has(path))
    .map(({ path, entry }) => ({ path: `${path}~${PERSON}`, old: entry, new: entry }));
  return [await treeWith(session, tree, beside), [...new Set([...sides, ...beside].map(({ path }) => path))]];
}

function mergeModes({ before, after, edits }: Change, onto: State): State["modes"] {
  const [from, to, modes] = [new Map(before.modes), new Map(after.modes), new Map(onto.modes)];
  for (const { path } of edits) {
    if (modes.get(path) !== from.get(path)) continue;
    const mode = to.get(path);
    if (mode === undefined) modes.delete(path);
    else modes.set(path, mode);
  }
  return [...modes];
}

/** The three-way merge behind undo, landing and refreshing. It writes to no working tree. */
export async function merge(session: Session, change: Change, onto: State): Promise<Merged> {
  if (change.edits.length === 0) return { state: onto, conflicts: [] };
  const mergeOn = async (ground: string): Promise<[string, string[]]> => {
    // Making the edits and taking them back clears what is in their way, which so counts as someone else's work.
    const base = await treeWith(session, ground, change.edits.concat(change.edits.map(reversed)));
    return mergeTrees(session, [base, await treeWith(session, base, change.edits)], onto.tree);
  };
  // The person's `git gc` may have pruned the rest of the old tree. The present one will do, but shows no later renames.
  const [tree, conflicts] = await mergeOn(change.before.tree).catch(() => mergeOn(onto.tree));
  return { state: { tree, unseen: [], modes: mergeModes(change, onto) }, conflicts };
}

/** The files of a change that still show a conflict from an earlier merge. */
export async function unresolved(session: Session, { before, after, edits }: Change): Promise<string[]> {
  const marked = await listEdits(session, [before.tree, after.tree], [`-G${MARKER}`]);
  const aside = edits.filter(({ path }) => ASIDE.test(path));
  return [...marked, ...aside].map(({ path }) => path);
}
