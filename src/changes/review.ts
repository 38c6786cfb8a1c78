import { capture, isGarbled, type LeftOut, readStatus } from "./capture.ts";
import { runGit } from "./git.ts";
import { borrowIndex } from "./reader.ts";
import { commitOf, type Repository } from "./repository.ts";
import type { Snapshots } from "./snapshots.ts";
import { describe, type FileChange, isSubmodule, narrow, patchOf, treeWith } from "./trees.ts";

export interface Changes {
  /** The commit that was compared with, or git's empty tree before the first commit. */
  base: string;
  files: (FileChange & { diff: string })[];
  leftOut: LeftOut[];
}

const MiB = 1024 * 1024;
const DIFF_MiB = { file: 1, all: 32 };

async function startingPoint(repository: Repository, base?: string): Promise<string | undefined> {
  const head = await commitOf(repository, "HEAD");
  if (base === undefined) return head;
  const named = JSON.stringify(base);
  const commit = /^[-^]|\0/.test(base) ? undefined : await commitOf(repository, base).catch(() => undefined);
  if (!commit) throw new Error(`${named} is not a branch, tag or commit of this repository`);
  const shared = head && (await runGit(repository.top, ["merge-base", commit, head], { mayDecline: true })).text.trim();
  if (!shared) throw new Error(`${named} and HEAD share no history here; a shallow clone may need a deeper fetch`);
  return shared;
}

function splitByFile(patch: string): string[] {
  const parts: string[] = [];
  let lastHeader = "";
  for (const part of patch.split(/(?<=\n)(?=diff --git )/)) {
    const header = part.slice(0, part.indexOf("\n"));
    // A file that became a link, or the reverse, is printed as a deletion and an addition.
    parts.push(header === lastHeader ? (parts.pop() ?? "") + part : part);
    lastHeader = header;
  }
  return parts;
}

/** What a commit of everything would change: against HEAD, or against the merge base with `base`. */
export async function changesSince({ store }: Snapshots, base?: string): Promise<Changes> {
  const commit = await startingPoint(store.repository, base);
  return store.session({ asCommitted: true }, async (session) => {
    borrowIndex(session);
    const now = await capture(session, await readStatus(session, "checked"));
    const start = commit ?? (await treeWith(session, undefined, []));
    const reasons = new Map(now.leftOut.map(({ path, why }) => [path, why]));
    const trees = await narrow(session, [start, now.tree], (edit) => {
      if (isSubmodule(edit)) reasons.set(`${edit.path}/`, "submodule");
      else if (isGarbled(edit.path)) reasons.set(edit.path, "its name is not UTF-8");
      return !isSubmodule(edit) && !reasons.has(edit.path);
    });
    const patch = await patchOf(session, trees, DIFF_MiB.all * MiB);
    const diffs = splitByFile(patch.text);
    if (patch.cut) diffs.pop();
    const files: Changes["files"] = [];
    for (const [index, file] of (await describe(session, trees)).entries()) {
      const diff = diffs[index];
      if (file.binary) reasons.set(file.path, "binary, or too large to compare");
      else if (diff === undefined) reasons.set(file.path, `the whole diff is larger than ${DIFF_MiB.all} MiB`);
      else if (Buffer.byteLength(diff) > DIFF_MiB.file * MiB)
        reasons.set(file.path, `its diff is larger than ${DIFF_MiB.file} MiB`);
      else files.push({ ...file, diff });
    }
    return { base: start, files, leftOut: [...reasons].map(([path, why]) => ({ path, why })) };
  });
}
