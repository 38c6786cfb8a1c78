import { lstatSync, type Stats } from "node:fs";
import { isAbsolute, relative, sep } from "node:path";
import { setImmediate } from "node:timers/promises";

/** Paths are git's: from the top, with "/" between names. A folder's ends in "/", and the top's is "". */
export const folderOf = (path: string): string => path.slice(0, path.lastIndexOf("/", path.length - 2) + 1);

/** Makes a test of whether a path is one of `paths`, or in a folder that is. */
export function within(paths: string[]): (path: string) => boolean {
  const known = new Set(paths);
  const test = (path: string): boolean => path !== "" && (known.has(path) || test(folderOf(path)));
  return test;
}

export function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way !== ".." && !way.startsWith(`..${sep}`) && !isAbsolute(way);
}

/** Finds a folder's path in a text, but not a longer name that has it as a part. */
export const naming = (folder: string): RegExp =>
  new RegExp(`(?<![\\w./-])${folder.replace(/\W/g, "\\$&")}(?![\\w.-])`, "g");

export function statOf(file: string): Stats | undefined {
  try {
    return lstatSync(file, { throwIfNoEntry: false });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOTDIR") throw error;
  }
}

/** What a file or folder keeps when it is moved. An inode's number alone is soon used again. */
export function identityOf(top: string, path: string): string | undefined {
  try {
    const { ino, birthtimeMs } = lstatSync(`${top}/${path.replace(/\/$/, "")}`);
    return `${ino}@${birthtimeMs}`;
  } catch {
    return undefined;
  }
}

/** Makes a `statOf` that sees as git does: nothing lies behind a link to a folder. It looks at each folder once. */
export function statsUnder(top: string): (path: string) => Stats | undefined {
  const isReal = new Map([["", true]]);
  return function stat(path: string): Stats | undefined {
    const folder = folderOf(path);
    if (!isReal.has(folder)) isReal.set(folder, stat(folder.slice(0, -1))?.isDirectory() === true);
    return isReal.get(folder) ? statOf(`${top}/${path}`) : undefined;
  };
}

/** Synchronous file calls are several times faster than the others. Pauses keep the interface alive among them. */
export async function visitAll<Item>(items: Item[], visit: (item: Item, index: number) => void): Promise<void> {
  for (const [index, item] of items.entries()) {
    if (index % 256 === 255) await setImmediate();
    visit(item, index);
  }
}
