import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished, vi } from "vitest";
import { findRepository } from "../../src/changes/repository.ts";
import { Snapshots } from "../../src/changes/snapshots.ts";
import { Worktree } from "../../src/changes/worktree.ts";

/** `null` deletes a file. */
export type Files = Record<string, string | Buffer | null>;

export const ODD_NAMES = ["with space", "line\nbreak", "naïve 文", "-rf", ":(top)x", "*", 'q"\\t\t'];
export const BINARY = Buffer.from([0, 1, 2, 255, 13, 10]);

/** Twenty distinct lines, with some replaced. */
export const lines = (changed: Record<number, string> = {}, end = "\n"): string =>
  Array.from({ length: 20 }, (_, index) => (changed[index] ?? `line number ${index}`) + end).join("");

export class Folder {
  readonly top: string;
  readonly #env: NodeJS.ProcessEnv;

  /** `env` is for git. */
  constructor(top: string, env = process.env) {
    this.top = top;
    this.#env = env;
  }

  path = (name: string): string => join(this.top, name);
  read = (name: string): string => fs.readFileSync(this.path(name), "utf8");
  has = (name: string): boolean => fs.existsSync(this.path(name));
  mode = (name: string): number => fs.statSync(this.path(name)).mode & 0o777;
  chmod = (name: string, mode: number): void => fs.chmodSync(this.path(name), mode);
  link = (name: string, target: string): void => fs.symlinkSync(target, this.path(name));
  move = (from: string, to: string): void => fs.renameSync(this.path(from), this.path(to));

  write(files: Files): void {
    for (const [name, content] of Object.entries(files)) {
      if (content === null) fs.rmSync(this.path(name), { recursive: true });
      else {
        fs.mkdirSync(dirname(this.path(name)), { recursive: true });
        fs.writeFileSync(this.path(name), content);
      }
    }
  }

  /** A file of that size which takes no room. */
  hollow(name: string, bytes: number): void {
    this.write({ [name]: "" });
    fs.truncateSync(this.path(name), bytes);
  }

  git = (...args: string[]): string =>
    execFileSync("git", args, { cwd: this.top, env: this.#env, encoding: "utf8", stdio: "pipe" });

  commit(files: Files = {}): void {
    this.write(files);
    this.git("add", "-A");
    this.git("commit", "-q", "--allow-empty", "-m", "work");
  }

  /** Dates everything back, so that git trusts its index as it does in a repository of some age. */
  settle(): void {
    for (const name of this.git("ls-files", "-z").split("\0").slice(0, -1)) fs.lutimesSync(this.path(name), 1e9, 1e9);
    this.git("update-index", "-q", "--refresh");
  }

  /** Every name, mode and byte under a folder, apart from a `.git` inside it. */
  picture(under = ""): Record<string, string> {
    const picture: Record<string, string> = {};
    for (const entry of fs.readdirSync(this.path(under), { withFileTypes: true })) {
      const name = join(under, entry.name);
      if (name === ".git") continue;
      if (entry.isDirectory()) Object.assign(picture, { [name]: "folder" }, this.picture(name));
      else if (entry.isSymbolicLink()) picture[name] = `link to ${fs.readlinkSync(this.path(name))}`;
      else picture[name] = `${this.mode(name).toString(8)} ${fs.readFileSync(this.path(name), "latin1")}`;
    }
    return picture;
  }
}

export async function hasUnlandedWork(worktree: Worktree): Promise<boolean> {
  const { files, stranded } = await worktree.measure();
  return files.length + stranded.length > 0 || worktree.hasWorkAside();
}

/** A repository in a scratch home. Without `files` it has no commit. */
export function newRepository(files?: Files, initFlags: string[] = []) {
  const home = new Folder(fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "dede it's: $(odd) é-"))));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    fs.rmSync(home.top, { recursive: true, force: true });
  });
  for (const name of Object.keys(process.env)) if (name.startsWith("GIT_")) vi.stubEnv(name, undefined);
  vi.stubEnv("HOME", home.top);
  vi.stubEnv("XDG_CONFIG_HOME", home.path(".config"));
  vi.stubEnv("GIT_CONFIG_NOSYSTEM", "1");
  home.write({ ".gitconfig": '[user]\nname = P\nemail = p@example.com\n[protocol "file"]\nallow = always\n' });
  home.git("init", "-q", "-b", "main", ...initFlags, "project");
  const person = new Folder(home.path("project"));
  if (files) person.commit(files);
  const store = home.path("store");
  const open = async (cwd = person.top): Promise<Snapshots> => new Snapshots(await findRepository(cwd), store);

  async function turn(work: () => unknown, cwd?: string) {
    const snapshots = await open(cwd);
    const before = (await snapshots.take()).tree;
    await work();
    const { tree: after, leftOut } = await snapshots.take();
    const changes = await snapshots.compare(before, after);
    const record = { before, after };
    const paths = changes.map(({ path }) => path);
    return { snapshots, ...record, record, paths, changes, leftOut, undo: () => snapshots.undo([record]) };
  }

  async function copy(name = "copy", cwd?: string, from?: Worktree) {
    const snapshots = await open(cwd);
    const worktree = new Worktree(snapshots, home.path(name));
    return { snapshots, worktree, child: new Folder(worktree.top), ...(await worktree.create(undefined, from)) };
  }

  return { home, person, store, open, turn, copy };
}
