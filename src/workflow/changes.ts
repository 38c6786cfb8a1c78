import { isAbsolute, relative, resolve, sep } from "node:path";
import { SNAPSHOT_LIMITS } from "../changes/capture.ts";
import { changesIn, changesSince, type DiffOptions, type Diffs } from "../changes/review.ts";
import type { LaneResult } from "../contract/result.ts";
import type { Delegation } from "../delegation/delegation.ts";
import { unlessAborted } from "../processes/timing.ts";
import { messageOf } from "../text/plain.ts";
import { fileNamed } from "../work/files.ts";
import { type Site, siteOf, snapshotsAt } from "../work/site.ts";
import { shownPath } from "../work/workplace.ts";
import { throughGuards } from "./guarded-diffs.ts";

export interface ChangesRequest {
  base: string | undefined;
  /** Their own changes are wanted, instead of the person's. */
  lanes: LaneResult[] | undefined;
  /** Files and folders to keep to. Empty for all. */
  files: string[];
  signal: AbortSignal;
  onWait(what: string): void;
}

type Changes = Diffs & { base?: string };

const GUARD_SECONDS = 300;

function gitPath({ tree, cwd }: Site, path: string): string {
  // An absolute path may lead through a link, as /tmp does on macOS.
  const file = isAbsolute(path) ? fileNamed(path, cwd) : resolve(cwd, path);
  return relative(tree, file).replaceAll(sep, "/");
}

/** A submodule or an unreadable folder is named with a final "/", and stands for whatever is in it. */
const covers = (named: string, path: string): boolean =>
  named === "" || `${path}/`.startsWith(`${named}/`) || (path.endsWith("/") && named.startsWith(path));

async function changesOfLanes(site: Site, lanes: LaneResult[], options: DiffOptions): Promise<Diffs> {
  const spans = lanes.flatMap(({ changes }) => changes?.spans ?? []);
  const { files, leftOut } =
    spans.length > 0 ? await changesIn(await snapshotsAt(site), spans, options) : { files: [], leftOut: [] };
  // Outside git, and for ignored files, a lane knows only the names.
  const unseen = lanes.flatMap(({ filesTouched, changes }) => filesTouched.slice(changes?.files.length ?? 0));
  const paths = [...new Set(unseen.map((path) => gitPath(site, path)))].filter(options.isWanted ?? Boolean);
  return { files, leftOut: [...leftOut, ...paths.map((path) => ({ path, why: "changed where git does not look" }))] };
}

async function inTime<Result>(
  seconds: number,
  what: string,
  { signal, onWait }: ChangesRequest,
  work: (until: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const limit = AbortSignal.timeout(seconds * 1000);
  const until = AbortSignal.any([signal, limit]);
  onWait(`waiting for ${what}`);
  return unlessAborted(until, work(until)).catch((error: unknown) => {
    throw new Error(limit.aborted ? `it gave up after waiting ${seconds} s for ${what}.` : `${messageOf(error)}.`);
  });
}

/** A script's `changes()`. Its paths start where the master runs, so that an agent can open them. */
export async function readChanges(delegation: Delegation, request: ChangesRequest): Promise<Changes> {
  const { base, lanes, files: named, onWait } = request;
  const site = siteOf(delegation.master);
  const wanted = named.map((path) => gitPath(site, path));
  const isWanted = named.length > 0 ? (path: string): boolean => wanted.some((each) => covers(each, path)) : undefined;
  const found: Changes = await inTime(SNAPSHOT_LIMITS.seconds, "git to read the changes", request, async (signal) =>
    lanes
      ? changesOfLanes(site, lanes, { signal, isWanted })
      : changesSince(await snapshotsAt(site), base, { signal, isWanted }),
  );
  const paths = [...found.files, ...found.leftOut].flatMap((file) =>
    "from" in file ? [file.path, `${file.from}`] : file.path,
  );
  const unchanged = wanted.filter((each) => !paths.some((path) => covers(each, path)));
  const shown = (path: string): string =>
    (shownPath(site, path).replaceAll(sep, "/") || ".") + (path.endsWith("/") ? "/" : "");
  const files = found.files.map((file) => ({
    ...file,
    path: shown(file.path),
    ...(file.from && { from: shown(file.from) }),
  }));
  const leftOut = [...found.leftOut, ...unchanged.map((path) => ({ path, why: "git sees no change there" }))];
  const passed = await inTime(GUARD_SECONDS, "the guards to pass the diffs", request, (signal) =>
    throughGuards(delegation, files, signal, onWait),
  );
  return {
    ...found,
    files: passed.files,
    leftOut: [...leftOut.map(({ path, why }) => ({ path: shown(path), why })), ...passed.leftOut],
  };
}
