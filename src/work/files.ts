import { lstatSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { editsFiles } from "../contract/commands.ts";
import { isFileWriter, isShell } from "../contract/profiles.ts";
import type { ToolCall } from "../turn/child.ts";

const LINKS_FOLLOWED = 20;
const WORDS_READ = 80;
const WORD = /(\bcd\s+)?(?:'([^']*)'|"([^"]*)"|([^\s'";|&<>()]+))/g;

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
  try {
    return real(written.startsWith("file://") ? fileURLToPath(written) : resolve(cwd, written));
  } catch {
    // The tool will refuse such a URL itself.
    return resolve(cwd, written);
  }
}

/** The file of a read, an edit or a write. For a command, each word that could be a file. */
export function filesNamedBy({ name, input }: ToolCall, cwd: string): string[] {
  if (!isShell(name)) return typeof input.path === "string" ? [fileNamed(input.path, cwd)] : [];
  const files = new Set<string>();
  let folder = cwd;
  for (const [, cd, ...forms] of [...`${input.command}`.matchAll(WORD)].slice(0, WORDS_READ)) {
    const word = forms.join("");
    if (word.length > 255 || /^-|\n/.test(word)) continue;
    if (cd) folder = fileNamed(word, folder);
    else files.add(fileNamed(word, folder));
  }
  return [...files];
}

/** Whether a call plainly changes the files that it names. */
export const isEditing = ({ name, input }: ToolCall): boolean =>
  isFileWriter(name) || (isShell(name) && editsFiles(`${input.command}`));

/** A file's path as git gives it. */
export const pathFrom = (top: string, file: string): string => relative(top, file).replaceAll(sep, "/");

/** Undefined for anything that cannot be looked at. */
export function statsOf(file: string): Stats | undefined {
  try {
    return lstatSync(file, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

/** Differs between two versions of a file. Empty when there is none. */
export const versionOf = (stats: Stats | undefined): string =>
  stats ? [stats.ino, stats.mtimeMs, stats.size, stats.mode].join("-") : "";
