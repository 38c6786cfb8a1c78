import { readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import type { FileChange } from "../changes/trees.ts";
import type { Changes, Span, TurnReport } from "../contract/result.ts";
import type { ToolCall } from "../turn/child.ts";
import type { CopyPaths } from "./copy-paths.ts";
import type { Site } from "./site.ts";

/** Where a writer works for one turn: the person's tree, or a private copy of it. */
export interface Workplace {
  /** Set for a private copy. */
  readonly paths?: CopyPaths;
  /** Gives what the child must be told about it, and notes for the result. If it throws, the child must not run. */
  open(signal: AbortSignal): Promise<{ told?: { place: string; conflicts: string }; notes: string[] }>;
  /** Asked after the guards have passed a call. Gives the reason to refuse it. */
  check(call: ToolCall): Promise<string | undefined>;
  ran(call: ToolCall & { isError: boolean }): void;
  /** Adds what the turn changed to its report. Never rejects. */
  close(report: TurnReport): Promise<TurnReport>;
}

const FILES_LISTED = 200;
const LINKS_FOLLOWED = 20;

/** Follows links, also to a file that does not exist yet. */
function real(path: string, links = 0): string {
  try {
    return realpathSync.native(path);
  } catch {
    if (dirname(path) === path) return path;
  }
  const folder = real(dirname(path), links);
  try {
    if (links < LINKS_FOLLOWED) return real(resolve(folder, readlinkSync(path)), links + 1);
  } catch {
    // It is no link.
  }
  return join(folder, basename(path));
}

/** The file that one of Pi's tools would take this path for. */
export function fileNamed(path: unknown, cwd: string): string {
  const written = `${path}`.replace(/^~(?=$|[/\\])/, homedir);
  return real(resolve(cwd, written.startsWith("file://") ? fileURLToPath(written) : written));
}

export function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way !== ".." && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

/** Git's paths start at the top folder, and ours where the master runs. */
export const shownPath = ({ tree, cwd }: Site, path: string): string => relative(cwd, resolve(tree, path));

export function changesOf(
  site: Site,
  changed: FileChange[],
  spans: Span[],
): Pick<TurnReport, "filesTouched"> & { changes: Changes } {
  const files = changed.slice(0, FILES_LISTED).map((file) => ({
    ...file,
    path: shownPath(site, file.path),
    ...(file.from && { from: shownPath(site, file.from) }),
  }));
  const total = (key: "added" | "removed"): number => changed.reduce((sum, file) => sum + file[key], 0);
  return {
    filesTouched: files.map(({ path }) => path),
    changes: {
      count: changed.length,
      added: total("added"),
      removed: total("removed"),
      files,
      spans: changed.length > 0 ? spans : [],
    },
  };
}
