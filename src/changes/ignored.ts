import { isUtf8 } from "node:buffer";
import { constants, existsSync, lstatSync, readdirSync, type Stats } from "node:fs";
import { copyFile, mkdir, readFile, readlink, realpath, symlink, utimes, writeFile } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import PQueue from "p-queue";
import { splitRecords } from "./git.ts";
import { folderOf, isInside, naming, visitAll, within } from "./paths.ts";
import { borrowIndex } from "./reader.ts";
import type { Session } from "./store.ts";

/** How much is copied when no .worktreeinclude says what to copy. */
export const IGNORED_LIMITS = { bytes: 1024 ** 3, files: 100_000 };
const NO_LIMITS = { bytes: Number.POSITIVE_INFINITY, files: Number.POSITIVE_INFINITY };
/** Python's installers and pnpm write the project's path into these, so a copy's tests would run the person's code. */
const LAUNCHER = /(^|\/)(\.?bin\/[^/]+|[^/]+\.(pth|egg-link)|__editable__[^/]+\.py)$/;
const LAUNCHER_BYTES = 256 * 1024;

interface Listing {
  root: string;
  files: { path: string; stats: Stats }[];
  bytes: number;
  leftOut: string[];
}

/** Stops early once it is past the limits. */
async function list(top: string, root: string, limits: typeof IGNORED_LIMITS): Promise<Listing> {
  const listing: Listing = { root, files: [], bytes: 0, leftOut: [] };
  const waiting = [root.replace(/\/$/, "")];
  await visitAll(waiting, (path) => {
    if (listing.bytes > limits.bytes || listing.files.length > limits.files) return;
    try {
      const stats = lstatSync(join(top, path));
      if (stats.isDirectory()) for (const name of readdirSync(join(top, path))) waiting.push(`${path}/${name}`);
      listing.files.push({ path, stats });
      listing.bytes += stats.size;
    } catch {
      listing.leftOut.push(path);
    }
  });
  return listing;
}

async function relocate(file: string, top: string, copy: string): Promise<void> {
  const bytes = await readFile(file);
  if (!bytes.includes(top) || bytes.includes(0) || !isUtf8(bytes)) return;
  await writeFile(
    file,
    bytes.toString().replace(naming(top), () => copy),
  );
}

/** Says whether it was copied. */
async function copyOne(top: string, copy: string, path: string, stats: Stats): Promise<boolean> {
  const [source, target] = [join(top, path), join(copy, path)];
  // Such a file points into the person's own git folder.
  if (basename(path) === ".git" && !stats.isDirectory()) return false;
  if (stats.isSymbolicLink()) {
    const link = await readlink(source);
    // An absolute link may spell the person's folder by way of another link.
    const ends = [resolve(dirname(source), link), await realpath(source).catch(() => sep)];
    const end = ends.find((each) => isInside(top, each));
    if (!end && !isAbsolute(link)) return false;
    await symlink(end ? relative(dirname(source), end) || "." : link, target);
  } else if (stats.isFile()) {
    await copyFile(source, target, constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL);
    if (LAUNCHER.test(path) && stats.size < LAUNCHER_BYTES) await relocate(target, top, copy);
    // With today's date, old build output would pass for newer than its sources.
    await utimes(target, stats.atime, stats.mtime);
  }
  return stats.isSymbolicLink() || stats.isFile() || stats.isDirectory();
}

async function included(session: Session, ignored: string[]): Promise<string[] | undefined> {
  if (!existsSync(join(session.repository.top, ".worktreeinclude"))) return undefined;
  borrowIndex(session);
  const { text } = await session.git(["ls-files", "-z", "--others", "--ignored", "--exclude-from=.worktreeinclude"]);
  return splitRecords(text).filter(within(ignored));
}

/** Copies ignored files from the session's tree into `copy`, and gives the names of those that it did not. */
export async function copyIgnored(
  session: Session,
  ignored: string[],
  copy: string,
  signal?: AbortSignal,
): Promise<string[]> {
  const { top } = session.repository;
  const chosen = await included(session, ignored);
  const room = { ...(chosen ? NO_LIMITS : IGNORED_LIMITS) };
  const touched = new Set<string>();
  for (const path of chosen ?? ignored) for (let above = path; above; above = folderOf(above)) touched.add(above);
  const leftOut = ignored.filter((path) => !touched.has(path));
  const listings: Listing[] = [];
  for (const root of chosen ?? ignored) {
    signal?.throwIfAborted();
    const holdsOurFiles = [copy, session.objects].some((own) => isInside(join(top, root), own));
    if (holdsOurFiles) leftOut.push(root);
    else listings.push(await list(top, root, room));
  }
  const queue = new PQueue({ concurrency: 8 });
  let failure: unknown;
  // The smallest go first, so that a huge build folder cannot crowd out .env. Each goes whole or not at all.
  for (const listing of listings.sort((one, other) => one.bytes - other.bytes)) {
    if (listing.bytes > room.bytes || listing.files.length > room.files) {
      leftOut.push(listing.root);
      continue;
    }
    room.bytes -= listing.bytes;
    room.files -= listing.files.length;
    leftOut.push(...listing.leftOut);
    await mkdir(dirname(join(copy, listing.root)), { recursive: true });
    for (const { path, stats } of listing.files) {
      await queue.onSizeLessThan(64);
      if (failure || signal?.aborted) break;
      if (stats.isDirectory()) await mkdir(join(copy, path), { recursive: true, mode: stats.mode | 0o700 });
      queue
        .add(async () => (await copyOne(top, copy, path, stats)) || leftOut.push(path))
        .catch((error: NodeJS.ErrnoException) => {
          if (["EACCES", "EPERM", "ENOENT", "EEXIST"].includes(error.code ?? "")) leftOut.push(path);
          else failure = error;
        });
    }
  }
  await queue.onIdle();
  signal?.throwIfAborted();
  if (failure) throw failure;
  return leftOut.sort();
}
