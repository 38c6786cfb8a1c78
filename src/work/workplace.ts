import { relative, resolve } from "node:path";
import type { FileChange } from "../changes/trees.ts";
import type { Changes, Span, TurnReport } from "../contract/result.ts";
import { oneLine } from "../text/plain.ts";
import type { ToolCall } from "../turn/child.ts";
import type { CopyPaths } from "./copy-paths.ts";
import type { Site } from "./site.ts";

export interface Opened {
  /** What the child must be told about a private copy. */
  told?: { place: string; conflicts: string };
  /** For the result. */
  notes: string[];
}

/** Where a writer works for one turn: the person's tree, or a private copy of it. */
export interface Workplace {
  /** Set for a private copy. */
  readonly paths?: CopyPaths;
  /** If it throws, the child must not run. */
  open(signal: AbortSignal): Promise<Opened>;
  /** Asked after the guards have passed a call. Gives the reason to refuse it. */
  check(call: ToolCall): Promise<string | undefined>;
  ran(call: ToolCall & { isError: boolean }): void;
  /** Adds what the turn changed to its report. Call it once for each `open` that succeeded. Never rejects. */
  close(report: TurnReport): Promise<TurnReport>;
}

const FILES_LISTED = 200;

/** Git's paths start at the top folder, and ours where the master runs. */
export const shownPath = ({ tree, cwd }: Site, path: string): string => relative(cwd, resolve(tree, path)) || ".";

export const listPaths = (site: Site, paths: string[], bytes = 240): string =>
  oneLine(paths.map((path) => shownPath(site, path)).join(", "), bytes);

export function sizeOf(files: FileChange[]): Pick<FileChange, "added" | "removed"> {
  const total = (key: "added" | "removed"): number => files.reduce((sum, file) => sum + file[key], 0);
  return { added: total("added"), removed: total("removed") };
}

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
  return {
    filesTouched: files.map(({ path }) => path),
    changes: { count: changed.length, ...sizeOf(changed), files, spans: changed.length > 0 ? spans : [] },
  };
}
