import { type ChildProcess, spawn } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CHILD_VARIABLE, FOLDER_VARIABLE } from "../contract/environment.ts";
import { shellWord } from "../text/plain.ts";
import { NO_PROC_VARIABLE } from "./liveness.js";
import { attempt, within } from "./timing.ts";

/** Bounds the wait for a watchdog that is stuck on a dead file system. It carries on alone after that. */
const CUT_LIMIT_MS = 5000;

/** Sleeps on its input, which ends when the line is cut or its owner dies, and then clears up after the child. */
const WATCHDOG = `
folder=$1 child=$2 credentials=$3 mark="${FOLDER_VARIABLE}=$1"
[ -e /proc/self/environ ] && [ -z "$${NO_PROC_VARIABLE}" ] && proc=yes
running() {
  kill -0 "$child" || return
  if [ "$proc" ] && read -r stat <"/proc/$child/stat"; then stat=\${stat##*) }; else stat=$(ps -o stat= -p "$child"); fi
  case $stat in Z*) return 1; esac
}
marked() {
  if [ "$proc" ]; then
    for path in $(grep -lszxF -e "$mark" /proc/[0-9]*/environ); do path=\${path#/proc/}; echo "\${path%/environ}"; done
  else
    ps axeww -o pid= -o command= | while read -r pid rest; do case "$rest " in *" $mark "*) echo "$pid"; esac; done
  fi
}
end_commands() {
  for record in "$folder"/group-*; do
    group=\${record##*/group-}
    [ "$group" -gt 1 ] && kill -s KILL -- "-$group"
  done
  # A process may fork between being found and being killed, so look again.
  for sweep in 1 2 3 4 5; do
    found=$(marked)
    [ "$found" ] || break
    kill -s KILL $found
  done
}
while read -r word seconds && [ "$word" != exited ]; do
  [ "$timer" ] && kill "$timer"
  timer=
  [ "$seconds" ] || continue
  # Counting seconds leaves out any time in which the machine sleeps.
  (while [ $((seconds -= 1)) -ge 0 ]; do sleep 1; done; : >"$folder/expired"; end_commands) &
  timer=$!
done
[ "$timer" ] && kill "$timer"
if [ "$word" != exited ] && [ "$child" -gt 1 ]; then
  polls=0
  while running && { [ $((polls += 1)) -le 20 ] || { [ $polls -le 170 ] && [ -e "$credentials" ]; }; }; do sleep 0.1; done
  kill -s KILL -- "-$child"
fi
end_commands
[ -e "$folder/session" ] && touch -c -r "$folder/session" -- "$(cat "$folder/session")"
exec rm -rf -- "$folder"
`;

/** A child's private folder, and a watchdog that ends the child's processes and removes it, even if this process is killed. */
export class Lifeline {
  readonly folder = mkdtempSync(join(tmpdir(), "pi-dede-"));
  #watchdog: ChildProcess | undefined;
  #ended: Promise<unknown> = Promise.resolve();

  /** `childPid` is 0 when there is no child process. It is spared for a while if `credentialsLock` exists. */
  start(childPid = 0, credentialsLock = ""): this {
    if (process.platform === "win32") return this;
    const watchdog = spawn("/bin/sh", ["-c", WATCHDOG, "dede-lifeline", this.folder, `${childPid}`, credentialsLock], {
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
export const shellMark = (folder: string): string =>
  `export ${CHILD_VARIABLE}=1 ${FOLDER_VARIABLE}=${shellWord(folder)}; unset HERDR_ENV HERDR_PANE_ID; `;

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
