import type { ChildProcess } from "node:child_process";
import { existsSync } from "node:fs";
import { findProgram } from "./programs.ts";
import { within } from "./timing.ts";

const STEP_MS = 1000;
/** As long as Pi itself waits for a token refresh. */
const CREDENTIAL_STEPS = 15;
const WINDOWS = process.platform === "win32";

/** Without these, tree-kill throws where nothing can catch it. */
export const PROCESS_LISTERS = WINDOWS ? [] : [process.platform === "darwin" ? "pgrep" : "ps"];

const isRunning = (child: ChildProcess): boolean => child.exitCode === null && child.signalCode === null;

/** Reaches descendants in other process groups, which can be found only while the root lives. */
async function killDescendants(child: ChildProcess, pid: number): Promise<void> {
  if (!PROCESS_LISTERS.every((name) => findProgram(name))) return;
  const { default: treeKill } = await import("tree-kill");
  if (isRunning(child)) await new Promise((resolve) => treeKill(pid, "SIGKILL", resolve));
}

/**
 * Ends a child that leads its own process group. SIGKILL comes last, since it would leave Pi's locks behind.
 * A child that has had a task is first asked to quit, and is left alone while `credentialsLock` exists. Never rejects.
 */
export async function endProcessTree(child: ChildProcess, wasUsed: boolean, credentialsLock = ""): Promise<void> {
  const { pid } = child;
  if (pid !== undefined && isRunning(child)) {
    // Not "close", which waits for any descendant that holds the pipes.
    const exit = new Promise((resolve) => child.once("exit", resolve));
    // A broken pipe or a refused signal arrives as an event, and an unheard one would end this process.
    for (const emitter of [child, child.stdin]) emitter?.on("error", () => {});
    child.stdin?.end();
    if (wasUsed) await within(STEP_MS, exit);
    for (let step = 0; wasUsed && step < CREDENTIAL_STEPS && isRunning(child) && existsSync(credentialsLock); step++)
      await within(STEP_MS, exit);
    // On Windows SIGTERM would end the root alone, and with it the only way to find the rest.
    if (isRunning(child) && !WINDOWS && child.kill("SIGTERM")) await within(STEP_MS, exit);
    if (isRunning(child)) await within(2 * STEP_MS, killDescendants(child, pid));
    if (isRunning(child)) child.kill("SIGKILL");
    try {
      if (!WINDOWS) process.kill(-pid, "SIGKILL");
    } catch {
      // The group is empty already.
    }
    await within(STEP_MS, exit);
  }
  for (const pipe of child.stdio ?? []) pipe?.destroy();
}
