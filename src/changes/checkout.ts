import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { commitTree } from "./merge.ts";
import { commitOf, type Repository } from "./repository.ts";
import type { Session } from "./store.ts";
import { pack } from "./trees.ts";

/** Empties a folder but for the way down to `kept`, where a process may be waiting. */
export async function empty(folder: string, [kept, ...below]: string[]): Promise<void> {
  for (const name of readdirSync(folder)) {
    if (name === kept) await empty(join(folder, name), below);
    else await rm(join(folder, name), { recursive: true, force: true });
  }
}

/** A branch that the child is on moves along, or its commits would seem to have been left behind. */
function headFile(gitFolder: string): string {
  const head = join(gitFolder, "HEAD");
  const [, branch] = /^ref: (.+)/.exec(existsSync(head) ? readFileSync(head, "utf8") : "") ?? [];
  return branch && existsSync(join(gitFolder, branch)) ? join(gitFolder, branch) : head;
}

async function writeHead(session: Session, original: Repository, tree: string): Promise<void> {
  const { gitFolder } = session.repository;
  const head = await commitOf(original, "HEAD");
  await pack(session, head ? [tree, `^${head}^{tree}`] : [tree], ["--revs"]);
  const borrowed = [session.objects, join(original.commonFolder, "objects")];
  mkdirSync(join(gitFolder, "objects/info"), { recursive: true });
  writeFileSync(
    join(gitFolder, "objects/info/alternates"),
    borrowed.map((path) => `${JSON.stringify(path)}\n`).join(""),
  );
  writeFileSync(headFile(gitFolder), `${await commitTree(session, tree, head)}\n`);
}

/** Makes `tree` a copy's HEAD and index, so that the child's `git diff` shows its own work alone. */
export async function startFrom(session: Session, original: Repository, tree: string, flags: string[]): Promise<void> {
  const index = join(session.repository.gitFolder, "index");
  // A child that was killed may have left its lock.
  rmSync(`${index}.lock`, { force: true });
  const outcomes = await Promise.allSettled([
    session.git(["-c", "checkout.workers=0", "read-tree", "--reset", ...flags, tree], {
      env: { GIT_INDEX_FILE: index },
    }),
    writeHead(session, original, tree),
  ]);
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}
