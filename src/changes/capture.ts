import { accessSync, constants, readdirSync, type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { joinRecords, splitRecords } from "./git.ts";
import { statsUnder, visitAll } from "./paths.ts";
import type { Session, State } from "./store.ts";

const MiB = 1024 * 1024;
/** These bound what must be read and stored. Files that git already holds cost nothing, and do not count. */
export const SNAPSHOT_LIMITS = { fileBytes: 16 * MiB, totalBytes: 512 * MiB, files: 50_000, seconds: 60 };

export interface LeftOut {
  path: string;
  why: string;
}

export interface Capture extends State {
  ignored: string[];
  leftOut: LeftOut[];
}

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
      const stats = stat(path);
      // Where a folder has replaced a file, git lists the folder's files by themselves.
      if (!stats || (stats.isDirectory() && !path.endsWith("/"))) return;
      const why = whyLeftOut(join(repository.top, path), stats);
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

export interface Status {
  /** `state` is the two letters of `git status --porcelain`. */
  entries: { state: string; path: string }[];
  unreadable: string[];
}

export async function readStatus({ git }: Session, submodules: "dirty" | "none"): Promise<Status> {
  const flags = [
    "--porcelain",
    "-z",
    "-uall",
    "--ignored=matching",
    "--no-renames",
    `--ignore-submodules=${submodules}`,
  ];
  // Git may refresh the private index. When it looks into submodules, it would also write theirs.
  const { text, warnings } = await git(["status", ...flags], {
    env: { GIT_OPTIONAL_LOCKS: submodules === "none" ? "0" : "1" },
  });
  return {
    entries: splitRecords(text).map((record) => ({ state: record.slice(0, 2), path: record.slice(3) })),
    unreadable: [...warnings.matchAll(/could not open directory '(.*?\/)': /gs)].map(([, path = ""]) => path),
  };
}

/** Where HEAD is unborn, as in a private git folder, the status names every file, so all permissions are seen. */
export async function capture(session: Session, { entries, unreadable }: Status): Promise<Capture> {
  const { git, repository, scratch } = session;
  const stat = statsUnder(repository.top);
  const allowedByUmask = statSync(join(scratch, "refs")).mode & 0o777;
  const leftOut = unreadable.map((path) => ({ path, why: "unreadable" }));
  const modes: State["modes"] = [];
  const [ignored, changed, untracked]: [string[], string[], string[]] = [[], [], []];
  await visitAll(entries, ({ state, path }) => {
    if (state === "!!") return void ignored.push(path);
    try {
      const stats = stat(path);
      if (stats?.isDirectory() && /^[^D][ M]$/.test(state)) {
        if (readdirSync(join(repository.top, path)).length > 0) leftOut.push({ path: `${path}/`, why: "submodule" });
        return;
      }
      if (stats?.isFile()) {
        const usual = allowedByUmask & (stats.mode & 0o100 ? 0o777 : 0o666);
        if ((stats.mode & 0o777) !== usual) modes.push([path, stats.mode & 0o777]);
      }
    } catch {
      return void changed.push(path);
    }
    if (state === "??") untracked.push(path);
    else if (state[1] !== " ") changed.push(path);
  });
  const allLeftOut = leftOut.concat(await reread(session, changed, untracked));
  // A sparse, partial clone has no objects for the files that it does not show.
  const tree = (await git(["write-tree", "--missing-ok"])).text.trim();
  return { tree, modes, ignored, leftOut: allLeftOut, unseen: ignored.concat(allLeftOut.map(({ path }) => path)) };
}
