import { accessSync, constants, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";

const WINDOWS = process.platform === "win32";

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** System32 has a `find` and a `sort` that are other programs. Git keeps the POSIX ones in a folder that is not on PATH. */
function windowsFolders(name: string, folders: string[]): string[] {
  const usable = folders.filter(
    (folder) => !["find", "sort"].includes(name) || !/\\(system32|syswow64)\\?$/i.test(folder),
  );
  return [
    ...usable,
    ...folders.filter((folder) => /\\git\\cmd\\?$/i.test(folder)).map((folder) => join(folder, "../usr/bin")),
  ];
}

/** The absolute path of a program that can start with no shell. A relative entry of PATH would find one in the project. */
export function findProgram(name: string, firstFolders: readonly string[] = []): string | undefined {
  const folders = [...firstFolders, ...(process.env.PATH?.split(delimiter) ?? [])].filter(isAbsolute);
  if (!WINDOWS) return folders.map((folder) => join(folder, name)).find(isProgram);
  return windowsFolders(name, folders)
    .map((folder) => join(folder, `${name}.exe`))
    .find(isProgram);
}
