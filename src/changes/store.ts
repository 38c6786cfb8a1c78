import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { writeWhole } from "../storage/whole-file.ts";
import { asFlags, type Git, QUIET_SETTINGS, runGit } from "./git.ts";
import type { Repository } from "./repository.ts";

/** A working tree at one moment: a git tree of the very bytes on disk, and what such a tree cannot say. */
export interface State {
  tree: string;
  /** What was there but is not in the tree: ignored, or left out. */
  unseen: string[];
  /** By these, such a thing is known again after it has been moved into sight. */
  identities?: string[];
  /** Permissions that a checkout would not give, such as 0600. */
  modes: [path: string, mode: number][];
}

/** Git, aimed at one working tree, with an index and refs that last for one operation. */
export interface Session {
  git: Git;
  repository: Repository;
  scratch: string;
  objects: string;
}

export interface SessionOptions {
  /** The person's repository, unless a copy is named. */
  repository?: Repository;
  signal?: AbortSignal | undefined;
  /** Sees files as a commit would: with the person's HEAD, line-end rules and filters. */
  asCommitted?: boolean;
}

const NO_CONVERSION = "* -text -eol -filter -ident -working-tree-encoding !diff !merge !conflict-marker-size\n";
const NO_SETTINGS = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1", GIT_CONFIG_COUNT: "0" };

/** It ignores itself, in case it lies inside the repository, as it does when that is the home folder. */
export function makePrivateFolder(folder: string): void {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  if (!existsSync(join(folder, ".gitignore"))) writeFileSync(join(folder, ".gitignore"), "*\n");
}

/** What `git init` would make, without a process. It ignores what `like` ignores, and converts no file. */
export function makeGitFolder(folder: string, like: Repository): void {
  for (const name of ["refs/heads", "info"]) mkdirSync(join(folder, name), { recursive: true });
  const format =
    like.hash === "sha1" ? {} : { "core.repositoryFormatVersion": "1", "extensions.objectFormat": like.hash };
  const settings = { "core.repositoryFormatVersion": "0", ...format, ...like.settings, ...QUIET_SETTINGS };
  const lines = Object.entries(settings).map(
    ([key, value]) => `[${key.replace(".", "]\n")} = ${JSON.stringify(value)}\n`,
  );
  writeFileSync(join(folder, "config"), lines.join(""));
  writeFileSync(join(folder, "HEAD"), "ref: refs/heads/unborn\n");
  writeFileSync(join(folder, "info/attributes"), NO_CONVERSION);
  for (const name of ["info/exclude", "shallow"]) {
    const source = join(like.commonFolder, name);
    if (existsSync(source)) writeFileSync(join(folder, name), readFileSync(source));
  }
}

/** Objects and states are named by their content and never change, so any number of processes may share a store. */
export class Store {
  readonly repository: Repository;
  readonly folder: string;

  constructor(repository: Repository, folder: string) {
    this.repository = repository;
    this.folder = resolve(folder);
  }

  async session<Result>(options: SessionOptions, work: (session: Session) => Promise<Result>): Promise<Result> {
    const { repository = this.repository, signal, asCommitted } = options;
    const objects = join(this.folder, "objects");
    makePrivateFolder(this.folder);
    for (const name of ["objects/pack", "states"]) mkdirSync(join(this.folder, name), { recursive: true });
    const scratch = mkdtempSync(join(this.folder, "scratch-"));
    const env = {
      ...(asCommitted ? { GIT_DIR: repository.gitFolder } : { GIT_DIR: scratch, ...NO_SETTINGS }),
      GIT_WORK_TREE: repository.top,
      GIT_INDEX_FILE: join(scratch, "index"),
      GIT_OBJECT_DIRECTORY: objects,
      GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(this.repository.commonFolder, "objects")),
    };
    const flags = asFlags({
      "user.name": "dede",
      "user.email": "dede@localhost",
      "core.quotePath": "false",
      "core.safecrlf": "false",
      "lfs.storage": join(scratch, "lfs"),
    });
    const git: Git = (args, more) =>
      runGit(repository.top, [...flags, ...args], { signal, ...more, env: { ...env, ...more?.env } });
    try {
      makeGitFolder(scratch, repository);
      return await work({ git, repository, scratch, objects });
    } finally {
      rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
    }
  }

  async save({ tree, unseen, identities, modes }: State): Promise<string> {
    const text = JSON.stringify({ tree, unseen, identities, modes });
    const id = createHash("sha1").update(text).digest("hex");
    const file = join(this.folder, "states", id);
    if (!existsSync(file)) await writeWhole(file, text, { fsync: false });
    return id;
  }

  load(id: string): State {
    const file = join(this.folder, "states", id);
    if (!/^[0-9a-f]{40}$/.test(id) || !existsSync(file)) throw new Error(`the snapshot ${id} is not stored any more`);
    return JSON.parse(readFileSync(file, "utf8"));
  }
}
