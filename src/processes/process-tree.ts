import type { ChildProcess } from "node:child_process";
import { haltBetweenLocks, REFRESH_MS } from "./pi-locks.ts";
import { findProgram } from "./programs.ts";
import { attempt, within } from "./timing.ts";

const STEP_MS = 1000;
const WINDOWS = process.platform === "win32";

/** Without these, tree-kill throws where nothing can catch it. */
export const PROCESS_LISTERS = WINDOWS ? [] : [process.platform === "darwin" ? "pgrep" : "ps"];

/** Reaches descendants in other process groups, which can be found only while the root lives. Never rejects. */
export async function killTree(pid: number, isRunning: () => boolean): Promise<void> {
  async function kill(): Promise<void> {
    const { default: treeKill } = await import("tree-kill");
    if (isRunning()) await new Promise((resolve) => treeKill(pid, "SIGKILL", resolve));
  }
  if (isRunning() && PROCESS_LISTERS.every((name) => findProgram(name))) await within(2 * STEP_MS, kill());
}

/**
 * Ends a child that leads its own process group. One that has had a task is first given time to quit.
 * If it is a Pi, it is not killed while it may hold one of `locks`. Never rejects.
 */
export async function endProcessTree(child: ChildProcess, wasUsed: boolean, locks?: readonly string[]): Promise<void> {
  const { pid } = child;
  const isRunning = (): boolean => child.exitCode === null && child.signalCode === null;
  if (pid !== undefined && isRunning()) {
    // Not "close", which waits for any descendant that holds the pipes.
    const exit = new Promise((resolve) => child.once("exit", resolve));
    // A broken pipe or a refused signal arrives as an event, and an unheard one would end this process.
    for (const emitter of [child, child.stdin]) emitter?.on("error", () => {});
    child.stdin?.end();
    if (wasUsed) await within(2 * STEP_MS, exit);
    const signal = (name: NodeJS.Signals): unknown => child.kill(name);
    if (locks) await haltBetweenLocks({ isRunning, signal }, locks, wasUsed ? REFRESH_MS : 2 * STEP_MS);
    if (wasUsed) await killTree(pid, isRunning);
    child.kill("SIGKILL");
    if (!WINDOWS) attempt(() => process.kill(-pid, "SIGKILL"));
    await within(STEP_MS, exit);
  }
  for (const pipe of child.stdio ?? []) pipe?.destroy();
}
