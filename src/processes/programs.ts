import { accessSync, constants, statSync } from "node:fs";
import { delimiter, join } from "node:path";

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export function canFindProgram(name: string): boolean {
  const endings = process.platform === "win32" ? ["", ...(process.env.PATHEXT ?? ".EXE").split(";")] : [""];
  const folders = process.env.PATH?.split(delimiter) ?? [];
  return folders.some((folder) => endings.some((ending) => isProgram(join(folder, name + ending))));
}
