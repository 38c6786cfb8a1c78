// Git does not see work in a copy's ignored files, so it is found from the child's calls.

import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { isInside } from "../changes/paths.ts";
import { isCheck } from "../contract/commands.ts";
import { isShell } from "../contract/profiles.ts";
import type { ToolCall } from "../turn/child.ts";
import type { CopyPaths } from "./copy-paths.ts";
import { filesNamedBy, isEditing, pathFrom, statsOf } from "./files.ts";

/** What a program creates is output, as of a build. What the child writes or moves, or changes in `tree`'s files, is work. */
export function writtenBy(call: ToolCall, { top, cwd }: CopyPaths, tree: string, since: number): string[] {
  if (!isEditing(call)) return [];
  const named = filesNamedBy(call, cwd).filter((file) => isInside(top, file));
  const newer = (files: string[], date: "mtimeMs" | "ctimeMs"): string[] =>
    files.filter((file) => Number(statsOf(file)?.[date]) > since).map((file) => pathFrom(top, file));
  if (isShell(call.name) && isCheck(`${call.input.command}`))
    return newer(named, "mtimeMs").filter((path) => statsOf(join(tree, path))?.isFile());
  // A move leaves mtime as it was, and may name only the folder that it moves into.
  const inLastNamed = named.map((file) => join(named.at(-1) ?? top, basename(file)));
  return newer([...named, ...inLastNamed], "ctimeMs");
}

/** Whether something would be lost with the copy's file or folder `own`. */
export function holdsNews(own: string, persons: string): boolean {
  const [ownStats, personsStats] = [statsOf(own), statsOf(persons)];
  if (!ownStats) return false;
  if (!ownStats.isFile()) return !personsStats;
  return !personsStats?.isFile() || !readFileSync(own).equals(readFileSync(persons));
}
