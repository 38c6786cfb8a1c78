import { existsSync, realpathSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import { runGit, splitRecords } from "./git.ts";
import { within } from "./paths.ts";

export interface Repository {
  top: string;
  /** The working folder from `top`: "" or "pkg/". */
  prefix: string;
  /** Holds the index. In a linked worktree it is not `commonFolder`, which holds the objects. */
  gitFolder: string;
  commonFolder: string;
  hash: string;
  /** The few of the person's settings that hold for private repositories too. */
  settings: Record<string, string>;
  /** Whether a program of the person's, other than LFS, may stand between a file and what git stores of it. */
  hasFilters: boolean;
}

const CARRIED_OVER = /^(core\.(excludesfile|ignorecase|precomposeunicode)|user\.(name|email))$/;

export function topFolderOf(cwd: string): string | undefined {
  if (!existsSync(cwd)) return undefined;
  for (let folder = realpathSync.native(cwd); ; folder = dirname(folder)) {
    if (existsSync(join(folder, ".git"))) return folder;
    if (folder === dirname(folder)) return undefined;
  }
}

export async function findRepository(cwd: string): Promise<Repository> {
  if (!topFolderOf(cwd)) throw new Error(`${cwd} is not in a git repository`);
  const here = realpathSync.native(cwd);
  const [places, config] = await Promise.all([
    runGit(here, ["rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir"]),
    runGit(here, ["config", "--list", "-z"]),
  ]);
  const folders = places.text.split("\n").slice(0, -1);
  const [top, gitFolder, commonFolder, extra] = folders.map((folder) => resolve(here, folder));
  if (!top || !gitFolder || !commonFolder || extra) throw new Error("the repository's path has a line break in it");
  const settings = splitRecords(config.text).map((record): [string, string] => {
    const [name = "", value = "true"] = record.split("\n");
    return [name, value];
  });
  return {
    top,
    prefix: here === top ? "" : `${relative(top, here).replaceAll(sep, "/")}/`,
    gitFolder,
    commonFolder,
    hash: new Map(settings).get("extensions.objectformat") ?? "sha1",
    settings: Object.fromEntries(settings.filter(([name]) => CARRIED_OVER.test(name))),
    hasFilters: settings.some(([name]) => /^filter\.(?!lfs\.)/.test(name)),
  };
}

/** A project may lie in a repository that has nothing to do with it, such as one for the home folder's settings. */
export function checkNotIgnored({ top, prefix }: Repository, ignored: string[]): void {
  if (within(ignored)(prefix)) throw new Error(`the repository in ${top} ignores ${prefix}`);
}

export async function checkCanMerge(): Promise<void> {
  const version = (await runGit(sep, ["version"])).text.trim();
  const [major = 0, minor = 0] = version.match(/\d+/g)?.map(Number) ?? [];
  if (major > 2 || (major === 2 && minor >= 38)) return;
  throw new Error(`worktrees and undo need git 2.38 or newer, and this is ${version}`);
}

/** The commit that `name` stands for, if any. HEAD stands for none before the first commit. */
export async function commitOf({ top }: Repository, name: string): Promise<string | undefined> {
  const { text, declined } = await runGit(top, ["rev-parse", "-q", "--verify", `${name}^{commit}`], {
    mayDecline: true,
  });
  return declined ? undefined : text.trim();
}
