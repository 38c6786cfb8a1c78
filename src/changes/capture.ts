import { accessSync, constants, existsSync, type Stats } from "node:fs";
import { join } from "node:path";
import { joinRecords, splitRecords } from "./git.ts";
import { statsUnder, visitAll } from "./paths.ts";
import type { Session } from "./store.ts";

const MiB = 1024 * 1024;
/** These bound what must be read and stored. Files that git already holds cost nothing, and do not count. */
export const SNAPSHOT_LIMITS = { fileBytes: 16 * MiB, totalBytes: 512 * MiB, files: 50_000, seconds: 60 };

export interface LeftOut {
  path: string;
  why: string;
}

type Status = Record<"changed" | "untracked" | "ignored" | "unreadable", string[]>;

/** Bytes that are not UTF-8 decode to this mark, and the name can then no longer be opened. */
export const isGarbled = (path: string): boolean => path.includes("\ufffd");

function whyLeftOut(file: string, stats: Stats): string | undefined {
  if (stats.isDirectory()) return "nested repository";
  if (stats.size > SNAPSHOT_LIMITS.fileBytes) return `larger than ${SNAPSHOT_LIMITS.fileBytes / MiB} MiB`;
  if (stats.isSymbolicLink()) return undefined;
  accessSync(file, constants.R_OK);
  return stats.isFile() ? undefined : "not a regular file";
}

/** Makes the index hold these paths as they are on disk. What is gone or cannot be stored is taken out of it. */
export async function reread({ git, repository }: Session, tracked: string[], untracked: string[]): Promise<LeftOut[]> {
  const stat = statsUnder(repository.top);
  const stored = new Set<string>();
  const leftOut: LeftOut[] = [];
  let bytes = 0;
  await visitAll([...tracked, ...untracked], (path) => {
    if (isGarbled(path)) return void leftOut.push({ path, why: "its name is not UTF-8" });
    try {
      const [stats, file] = [stat(path), join(repository.top, path)];
      // Where a plain folder has replaced a file, git lists the folder's files by themselves.
      if (!stats || (stats.isDirectory() && !existsSync(join(file, ".git")))) return;
      if (stats.isDirectory() && !path.endsWith("/")) return void leftOut.push({ path: `${path}/`, why: "submodule" });
      const why = whyLeftOut(file, stats);
      if (why) return void leftOut.push({ path, why });
      stored.add(path);
      bytes += stats.size;
    } catch {
      leftOut.push({ path, why: "unreadable" });
    }
  });
  const { files, totalBytes } = SNAPSHOT_LIMITS;
  if (stored.size > files) throw new Error(`more than ${files} files are changed or untracked`);
  if (bytes > totalBytes) throw new Error(`changed and untracked files hold more than ${totalBytes / MiB} MiB`);
  await forget(
    git,
    tracked.filter((path) => !stored.has(path)),
  );
  const input = joinRecords([...stored]);
  if (input) await git(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], { input });
  return leftOut;
}

export async function forget(git: Session["git"], paths: string[]): Promise<void> {
  // The index is a sorted array, so removal is cheapest from its end.
  const input = joinRecords(paths.toReversed());
  if (input) await git(["update-index", "--force-remove", "-z", "--stdin"], { input });
}

export async function readStatus({ git }: Session, submodules: "ignored" | "checked"): Promise<Status> {
  const flags = ["--porcelain", "-z", "-uall", "--ignored=matching", "--no-renames"];
  // Git may refresh the private index, but if it looked into submodules it would then write theirs too.
  const [ignore, mayWrite] = submodules === "ignored" ? ["all", "1"] : ["none", "0"];
  const env = { GIT_OPTIONAL_LOCKS: mayWrite };
  const { text, warnings } = await git(["status", ...flags, `--ignore-submodules=${ignore}`], { env });
  const records = splitRecords(text).filter((record) => record[1] !== " ");
  const pathsIn = (state: RegExp): string[] =>
    records.filter((record) => state.test(record)).map((record) => record.slice(3));
  const unreadable = [...warnings.matchAll(/could not open directory '(.*?\/)': /gs)].map(([, path = ""]) => path);
  return { changed: pathsIn(/^[^?!]/), untracked: pathsIn(/^\?/), ignored: pathsIn(/^!/), unreadable };
}

/** Writes the working tree as a git tree. */
export async function capture(session: Session, status: Status): Promise<{ tree: string; leftOut: LeftOut[] }> {
  const leftOut = await reread(session, status.changed, status.untracked);
  // A sparse, partial clone has no objects for the files that it does not show.
  const tree = (await session.git(["write-tree", "--missing-ok"])).text.trim();
  return { tree, leftOut: [...status.unreadable.map((path) => ({ path, why: "unreadable" })), ...leftOut] };
}
