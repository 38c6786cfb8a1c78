import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { noProcVariables } from "../harness/process-table.ts";

const hasProc = existsSync("/proc/self/smaps_rollup") && !noProcVariables().PI_DEDE_NO_PROC;

/** PSS shares out the pages that processes have in common. `ps` has only RSS, which counts them for each. */
export const SHARED_KIND = hasProc ? "PSS" : "RSS";
/** `ps` knows no peak. */
export const PEAK = hasProc ? "master's peak (MiB)" : "master's RSS right after (MiB)";

function fromProc(pid: number, file: string, field: string) {
  const text = readFileSync(`/proc/${pid}/${file}`, "utf8");
  return Number(new RegExp(`^${field}:\\s+(\\d+) kB`, "m").exec(text)?.[1]) / 1024;
}

const fromPs = (pid: number) => Number(execFileSync("ps", ["-o", "rss=", "-p", `${pid}`], { encoding: "utf8" })) / 1024;

function memoryIfAlive(pid: number) {
  try {
    return hasProc ? fromProc(pid, "smaps_rollup", "Pss") : fromPs(pid);
  } catch {
    return 0;
  }
}

export const totalMemory = (pids: number[]) => pids.reduce((sum, pid) => sum + memoryIfAlive(pid), 0);

export const peakMemory = (pid: number) => (hasProc ? fromProc(pid, "status", "VmHWM") : fromPs(pid));
