import { type ChildProcess, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdtempSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CHILD_VARIABLE, FOLDER_VARIABLE } from "../contract/environment.ts";
import { shellWord } from "../text/plain.ts";
import { NO_PROC_VARIABLE } from "./liveness.js";
import { attempt, within } from "./timing.ts";
import { WATCHDOG } from "./watchdog.ts";

/** Bounds the wait for a watchdog that is stuck on a dead file system. It carries on alone after that. */
const CUT_LIMIT_MS = 5000;

/**
 * A daemon can leave its group and write a title over its environment, but it keeps its resource limits.
 * Linux shows them and ignores the one on resident memory, so a huge value there can serve as a name. It is in KiB.
 */
const limitMark = (folder: string): number => 2 ** 40 + createHash("sha256").update(folder).digest().readUIntBE(0, 5);

/** A child's private folder, and a watchdog that ends the child's processes and removes it, even if this process is killed. */
export class Lifeline {
  readonly folder = mkdtempSync(join(tmpdir(), "pi-dede-"));
  #watchdog: ChildProcess | undefined;
  #ended: Promise<unknown> = Promise.resolve();

  /** `childPid` is 0 when there is no child process. It is spared for a while if one of `locks` exists. */
  start(childPid = 0, locks: readonly string[] = []): this {
    if (process.platform === "win32") return this;
    const args = [this.folder, `${childPid}`, `${limitMark(this.folder) * 1024}`, ...locks];
    const watchdog = spawn("/bin/sh", ["-c", WATCHDOG, "dede-lifeline", ...args], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
      env: {
        PATH: `/usr/bin:/bin:${process.env.PATH}`,
        LC_ALL: "C",
        [NO_PROC_VARIABLE]: process.env[NO_PROC_VARIABLE],
      },
    });
    this.#watchdog = watchdog;
    this.#ended = new Promise((resolve) => watchdog.on("exit", resolve).on("error", resolve));
    // Bun's pipes have no unref.
    (watchdog.stdin as Partial<Socket> | null)?.on?.("error", () => {}).unref?.();
    watchdog.unref();
    return this;
  }

  /** The session file gets this time once the child has written its last. */
  backdateAtEnd(sessionFile: string, timeMs: number): void {
    const marker = join(this.folder, "session");
    attempt(() => {
      writeFileSync(marker, sessionFile);
      utimesSync(marker, new Date(), new Date(timeMs));
    });
  }

  /** The child's commands end after `ms`, even if this process is suspended. Without a time, they go on. */
  arm(ms: number | undefined): void {
    const line = this.#watchdog?.stdin;
    if (line?.writable) line.write(`arm ${ms === undefined ? "" : Math.max(1, Math.ceil(ms / 1000))}\n`);
  }

  hasFired(): boolean {
    return existsSync(join(this.folder, "expired"));
  }

  /** Call only after the child has exited. Never rejects. */
  async cut(): Promise<void> {
    const line = this.#watchdog?.stdin;
    if (line?.writable) line.end("exited\n");
    // Any status but 0 means that no watchdog saw the job through.
    if ((await within(CUT_LIMIT_MS, this.#ended)) && this.#watchdog?.exitCode !== 0)
      await rm(this.folder, { recursive: true, force: true }).catch(() => {});
  }
}

/** Goes before a shell command to mark its processes. Herdr would take a Pi among them for the master's pane. */
export function shellMark(folder: string): string {
  const limit = process.platform === "linux" ? `ulimit -S -m ${limitMark(folder)} 2>/dev/null || true; ` : "";
  return `${limit}export ${CHILD_VARIABLE}=1 ${FOLDER_VARIABLE}=${shellWord(folder)}; unset HERDR_ENV HERDR_PANE_ID; `;
}

/** The mark, and a record of the command's process group. Only for a shell on this machine, outside any sandbox. */
export const shellPrefix = (folder: string): string =>
  `${shellMark(folder)}true 2>/dev/null >"$${FOLDER_VARIABLE}/group-$$" || true; `;

function groupExists(id: number): boolean {
  try {
    return process.kill(-id, 0);
  } catch {
    return false;
  }
}

/** An ended group's number can go to a stranger, whom the watchdog must not kill. */
export function forgetEndedGroups(folder: string): void {
  attempt(() => {
    for (const name of readdirSync(folder)) {
      const id = /^group-(\d+)$/.exec(name)?.[1];
      if (id && !groupExists(Number(id))) rmSync(join(folder, name), { force: true });
    }
  });
}
