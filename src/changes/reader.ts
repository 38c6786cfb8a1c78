import { copyFileSync, existsSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { capture, forget, readStatus, reread, SNAPSHOT_LIMITS } from "./capture.ts";
import { SUBMODULE, splitRecords } from "./git.ts";
import { identityOf, statOf, visitAll } from "./paths.ts";
import type { Repository } from "./repository.ts";
import type { Session, State, Store } from "./store.ts";

export interface Reading extends State {
  ignored: string[];
  leftOut: string[];
}

type IndexEntry = Record<"flag" | "mode" | "id" | "path" | "size", string>;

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

/** Puts right the files that git may call unchanged though their bytes are not the stored ones. */
async function checkIndex(session: Session, entries: IndexEntry[]): Promise<void> {
  const { git, repository } = session;
  const input = entries.map(({ id }) => `${id}\n`).join("");
  const sizes = (await git(["cat-file", "--buffer", "--batch-check=%(objectsize)"], { input })).text.split("\n");
  // Git does not look at a flagged file. Converting line ends always changes the size, but a filter need not.
  let doubtful = entries
    .filter(({ flag, size }, index) => flag !== "H" || size !== sizes[index])
    .map(({ path }) => path);
  if (repository.hasFilters) {
    const env = { GIT_DIR: repository.gitFolder };
    doubtful = doubtful.concat(splitRecords((await git(["ls-files", "-z", ":(exclude,attr:!filter)"], { env })).text));
  }
  await forget(git, doubtful);
  await reread(session, [], doubtful);
}

async function listIndex({ git }: Session): Promise<IndexEntry[]> {
  const { text } = await git(["ls-files", "-z", "-v", "-s", "--debug"]);
  const entries: IndexEntry[] = [];
  for (const [, flag = "", mode = "", id = "", path = "", size = ""] of text.matchAll(INDEX_ENTRY)) {
    entries.push({ flag, mode, id, path, size });
  }
  return entries;
}

async function unusualModes(top: string, paths: string[], allowedByUmask: number): Promise<State["modes"]> {
  const modes: State["modes"] = [];
  await visitAll(paths, (path) => {
    try {
      const stats = statOf(`${top}/${path}`);
      if (!stats?.isFile()) return;
      const mode = stats.mode & 0o777;
      if (mode !== (allowedByUmask & (mode & 0o100 ? 0o777 : 0o666))) modes.push([path, mode]);
    } catch {
      // Its folder is named as unreadable.
    }
  });
  return modes;
}

function holdsAnything(path: string): boolean {
  try {
    return readdirSync(path).length > 0;
  } catch {
    return existsSync(path);
  }
}

/** Reads the exact bytes of one working tree, again and again. */
export class TreeReader {
  readonly #store: Store;
  readonly #repository: Repository;
  /** The repository's index with its doubtful files put right. It serves until that index is written again. */
  #last: { stamp: string; entries: IndexEntry[]; index: Index | undefined } | undefined;

  constructor(store: Store, repository: Repository) {
    this.#store = store;
    this.#repository = repository;
  }

  async read(signal?: AbortSignal): Promise<Reading> {
    const limit = AbortSignal.timeout(SNAPSHOT_LIMITS.seconds * 1000);
    const options = { repository: this.#repository, signal: AbortSignal.any(signal ? [signal, limit] : [limit]) };
    const attempt = (): Promise<Reading> => this.#store.session(options, (session) => this.#read(session));
    try {
      // Git gives up on a file that shrinks or goes while it reads.
      return await attempt().catch(attempt);
    } catch (error) {
      throw limit.aborted ? new Error(`a snapshot took more than ${SNAPSHOT_LIMITS.seconds} seconds`) : error;
    }
  }

  async #read(session: Session): Promise<Reading> {
    const stats = statOf(join(this.#repository.gitFolder, "index"));
    const stamp = [stats?.ino, stats?.size, stats?.ctimeMs].join();
    const last = this.#last?.stamp === stamp ? this.#last : undefined;
    borrowIndex(session, last?.index);
    const entries = last?.entries ?? (stats ? await listIndex(session) : []);
    const files = entries.filter(({ mode }) => mode !== SUBMODULE);
    const allowedByUmask = statSync(join(session.scratch, "refs")).mode & 0o777;
    const modesOf = (paths: string[]): Promise<State["modes"]> =>
      unusualModes(this.#repository.top, paths, allowedByUmask);
    // Permissions are read while git works.
    const trackedModes = modesOf(files.map(({ path }) => path));
    if (stats && !last) await checkIndex(session, files);
    const status = await readStatus(session, "ignored");
    this.#last = { stamp, entries, index: readIndex(session.scratch) };
    const { tree, leftOut } = await capture(session, status);
    for (const { mode, path } of entries) {
      if (mode !== SUBMODULE || !holdsAnything(join(this.#repository.top, path))) continue;
      leftOut.push({ path: `${path}/`, why: "submodule" });
    }
    const paths = [...new Set(leftOut.map(({ path }) => path))];
    const modes = [...new Map([...(await trackedModes), ...(await modesOf(status.untracked))])];
    const unseen = [...status.ignored, ...paths];
    const identities = unseen.flatMap((path) => identityOf(this.#repository.top, path) ?? []);
    return { tree, modes, unseen, identities, ignored: status.ignored, leftOut: paths };
  }
}
