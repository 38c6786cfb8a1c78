import { copyFileSync, existsSync, readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Capture, capture, forget, readStatus, reread, SNAPSHOT_LIMITS } from "./capture.ts";
import { splitRecords } from "./git.ts";
import { statOf } from "./paths.ts";
import type { Repository } from "./repository.ts";
import type { Session, Store } from "./store.ts";

interface Index {
  bytes: Buffer;
  writtenMs: number;
}

/** One entry of `ls-files -v -s --debug`, down to the size that the file had on disk. */
const INDEX_ENTRY = /(\S) (\d+) (\w+) \d\t([^\0]*)\0(?: {2}(?:size: (\d+))?.*\n)*?(?=\S|$)/g;

function readIndex(folder: string): Index | undefined {
  const stats = statOf(join(folder, "index"));
  return stats && { bytes: readFileSync(join(folder, "index")), writtenMs: stats.mtimeMs };
}

/** Starts the session's index from the repository's, which spares git from reading the files that have not changed. */
export function borrowIndex({ repository, scratch }: Session, index = readIndex(repository.gitFolder)): void {
  if (!index) return;
  writeFileSync(join(scratch, "index"), index.bytes);
  // Git trusts no file's dates unless they are older than the index, so the copy must not look newer.
  const seconds = Math.floor(index.writtenMs / 1000);
  utimesSync(join(scratch, "index"), seconds, seconds);
  for (const name of existsSync(repository.gitFolder) ? readdirSync(repository.gitFolder) : []) {
    if (name.startsWith("sharedindex.")) copyFileSync(join(repository.gitFolder, name), join(scratch, name));
  }
}

/** Files that git may call unchanged though their bytes are not the stored ones: flagged, converted or filtered. */
async function doubtfulFiles({ git, repository }: Session): Promise<string[]> {
  const listing = await git(["ls-files", "-z", "-v", "-s", "--debug"]);
  const files = [...listing.text.matchAll(INDEX_ENTRY)].filter(([, , mode]) => mode !== "160000");
  const input = files.map(([, , , id]) => `${id}\n`).join("");
  const sizes = (await git(["cat-file", "--buffer", "--batch-check=%(objectsize)"], { input })).text.split("\n");
  const doubtful = files.filter(([, flag, , , , size], index) => flag !== "H" || size !== sizes[index]);
  const paths = doubtful.map(([, , , , path = ""]) => path);
  if (!repository.hasFilters) return paths;
  const env = { GIT_DIR: repository.gitFolder };
  const filtered = await git(["ls-files", "-z", "--", ":(exclude,attr:!filter)"], { env });
  return paths.concat(splitRecords(filtered.text));
}

/** Reads the exact bytes of one working tree, again and again. */
export class TreeReader {
  readonly #store: Store;
  readonly #repository: Repository;
  /** The repository's index with its doubtful files put right. It serves until that index is written again. */
  #checked: { stamp: string; index: Index | undefined } | undefined;

  constructor(store: Store, repository: Repository) {
    this.#store = store;
    this.#repository = repository;
  }

  async read(signal?: AbortSignal): Promise<Capture> {
    const limit = AbortSignal.timeout(SNAPSHOT_LIMITS.seconds * 1000);
    const options = { repository: this.#repository, signal: AbortSignal.any(signal ? [signal, limit] : [limit]) };
    const attempt = (): Promise<Capture> => this.#store.session(options, (session) => this.#read(session));
    try {
      // Git gives up on a file that shrinks or goes while it reads.
      return await attempt().catch(attempt);
    } catch (error) {
      throw limit.aborted ? new Error(`a snapshot took more than ${SNAPSHOT_LIMITS.seconds} seconds`) : error;
    }
  }

  async #read(session: Session): Promise<Capture> {
    const stats = statOf(join(this.#repository.gitFolder, "index"));
    const stamp = [stats?.ino, stats?.size, stats?.ctimeMs].join();
    const checked = this.#checked?.stamp === stamp ? this.#checked.index : undefined;
    borrowIndex(session, checked);
    if (stats && !checked) {
      const doubtful = await doubtfulFiles(session);
      await forget(session.git, doubtful);
      await reread(session, [], doubtful);
    }
    const status = await readStatus(session, "dirty");
    this.#checked = { stamp, index: readIndex(session.scratch) };
    return capture(session, status);
  }
}
