import { readFileSync } from "node:fs";

function mebibytes(pid: number, file: string, field: string) {
  return (
    Number(new RegExp(`^${field}:\\s+(\\d+) kB`, "m").exec(readFileSync(`/proc/${pid}/${file}`, "utf8"))?.[1]) / 1024
  );
}

/** A process's own memory, and its share of the pages that it has in common with others. */
export const proportionalMemory = (pid: number) => mebibytes(pid, "smaps_rollup", "Pss");

export const peakMemory = (pid: number) => mebibytes(pid, "status", "VmHWM");
