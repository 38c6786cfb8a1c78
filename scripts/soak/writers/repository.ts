import { execFileSync } from "node:child_process";
import { chmodSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Sandbox } from "../../harness/sandbox.ts";

/** Each of three writers has a folder of its own, and a place of its own in the shared file. */
export const FOLDERS = ["a", "b", "c"];
export const SHARED = "shared.txt";
/** Enough that a kill can fall between two of them. */
const FILES_IN_FOLDER = 40;
const HOOKS = ["post-checkout", "post-index-change", "post-merge", "pre-commit", "reference-transaction"];

export const filesOf = (folder: string) => Array.from({ length: FILES_IN_FOLDER }, (_, at) => `${folder}/${at}.txt`);

/** The mode and text of every file under a folder, apart from a `.git` inside it. */
export function pictureOf(top: string, under = ""): Map<string, string> {
  const entries = readdirSync(join(top, under), { withFileTypes: true }).filter(({ name }) => name !== ".git");
  return new Map(
    entries.flatMap((entry): [string, string][] => {
      const path = join(under, entry.name);
      if (entry.isDirectory()) return [...pictureOf(top, path)];
      const file = join(top, path);
      return [[path, `${statSync(file).mode.toString(8)}\n${readFileSync(file, "latin1")}`]];
    }),
  );
}

export const differences = (one: Map<string, string>, other: Map<string, string>) =>
  [...new Set([...one.keys(), ...other.keys()])].filter((path) => one.get(path) !== other.get(path));

/** Gives the project a branch, a stash, hooks, and staged, unstaged, untracked and ignored work. */
export function makeDirtyRepository({ project, env, write }: Sandbox) {
  const git = (...args: string[]) => execFileSync("git", args, { cwd: project, env, stdio: "pipe" });
  const places = [...FOLDERS, "master", "contested"].map((place) => `[${place}]\nbelow ${place}\nfar below ${place}\n`);
  write(SHARED, places.join(""));
  write(".gitignore", ".env\n");
  write("note.txt", "committed\n");
  for (const file of FOLDERS.flatMap(filesOf)) write(file, "committed\n");
  git("init", "--template=", "--initial-branch=main");
  git("config", "user.name", "Person");
  git("config", "user.email", "person@example.invalid");
  git("add", "--all");
  git("commit", "--message", "Start");
  git("branch", "other");
  write("note.txt", "stashed\n");
  git("stash");

  write("a/0.txt", "staged\n");
  write("b/0.txt", "staged\n");
  git("add", "--all");
  write("b/0.txt", "staged, and changed again\n");
  write(SHARED, `unstaged\n${places.join("")}`);
  write("c/untracked.txt", "untracked\n");
  write(".env", "ignored\n");
  chmodSync(join(project, "c/0.txt"), 0o600);
  for (const hook of HOOKS)
    chmodSync(write(`.git/hooks/${hook}`, `#!/bin/sh\n: >"${project}/.git/ran-${hook}"\n`), 0o755);
}
