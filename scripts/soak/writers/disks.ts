import { spawnSync } from "node:child_process";
import { mkdirSync, statfsSync } from "node:fs";
import { noProcVariables } from "../../harness/process-table.ts";

const ROOMY = "size=512m";

const mount = (...args: string[]) => spawnSync("mount", args).status === 0;

/** Makes a folder a small file system in memory. That takes Linux, and the right to mount. */
export function mountDisk(folder: string): boolean {
  if (process.platform !== "linux" || noProcVariables().PI_DEDE_NO_PROC) return false;
  mkdirSync(folder, { recursive: true });
  return mount("-t", "tmpfs", "-o", `${ROOMY},mode=700`, "soak", folder);
}

export const unmountDisk = (folder: string) => void spawnSync("umount", ["--lazy", folder]);

/** Shrinks a mounted disk until it has only this many free blocks. */
export function fillDisk(folder: string, freeBlocks: number) {
  const { blocks, bfree, bsize } = statfsSync(folder);
  // It is refused if more than that has been written since.
  if (!mount("-o", `remount,size=${(blocks - bfree + freeBlocks) * bsize}`, folder)) fillDisk(folder, freeBlocks + 1);
}

export const makeRoom = (folder: string) => void mount("-o", `remount,${ROOMY}`, folder);
