import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { makeScratchFolder } from "../harness/places.ts";
import { NOTE_FILE } from "./master.ts";

const FILES_IN_A_FOLDER = 50;

export interface Repository {
  folder: string;
  git(...args: string[]): string;
}

/** Sources of about 1 KB, all different, three folders deep. */
export function manyFiles(count: number): Record<string, string> {
  const files: Record<string, string> = {};
  for (let at = 0; at < count; at++) {
    const folder = Math.floor(at / FILES_IN_A_FOLDER);
    const path = `packages/part-${Math.floor(folder / FILES_IN_A_FOLDER)}/module-${folder}/file-${at}.ts`;
    files[path] = `export const value${at} = compute(${at}, options);\n`.repeat(24);
  }
  return files;
}

function importScript(files: Record<string, string>) {
  const entries = Object.entries(files).map(
    ([path, text]) => `M 100644 inline ${path}\ndata ${Buffer.byteLength(text)}\n${text}\n`,
  );
  return `commit refs/heads/main\ncommitter Test <test@example.invalid> 1700000000 +0000\ndata 0\n${entries.join("")}`;
}

/** Runs `use` on a repository that is packed and checked out, as a fresh clone is. It goes even on Ctrl+C. */
export async function withRepository<Result>(
  files: Record<string, string>,
  use: (repository: Repository) => Promise<Result>,
) {
  const root = makeScratchFolder("dede-bench-");
  const folder = `${root}/project`;
  const remove = () => rmSync(root, { recursive: true, force: true, maxRetries: 3 });
  const env = { PATH: process.env.PATH, HOME: root };
  const run = (args: string[], input = "") =>
    execFileSync("git", args, { env, input, encoding: "utf8", stdio: "pipe" });
  const git = (...args: string[]) => run(["-C", folder, ...args]);
  process.once("exit", remove);
  try {
    run(["init", "--initial-branch=main", folder]);
    run(["-C", folder, "fast-import", "--quiet"], importScript({ ...NOTE_FILE, ...files }));
    git("reset", "--quiet", "--hard");
    // Git rereads each file that is as new as the index, which is so only in the second of a checkout.
    await sleep(1000);
    git("update-index", "--refresh", "--force-write-index");
    return await use({ folder, git });
  } finally {
    process.off("exit", remove);
    remove();
  }
}
