import { type ChildProcess, spawn } from "node:child_process";
import { readdirSync, rmSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { join } from "node:path";
import { CHILD_VARIABLE, FOLDER_VARIABLE } from "../contract/environment.ts";
import { shellWord } from "../text/plain.ts";
import { within } from "../turn/deadline.ts";

/** Bounds the wait for a watchdog that is stuck on a dead file system. It carries on alone after that. */
const CUT_LIMIT_MS = 5000;

/** Sleeps on its input, which ends when the line is cut or its owner dies, and then clears up after the child. */
const WATCHDOG = `
folder=$1 child=$2 mark=$3
running() {
  kill -0 "$child" || return
  if read -r stat <"/proc/$child/stat"; then stat=\${stat##*) }; else stat=$(ps -o stat= -p "$child"); fi
  case $stat in Z*) return 1; esac
}
read -r word
if [ "$word" != exited ] && [ "$child" -gt 1 ]; then
  polls=0
  while running && [ $((polls += 1)) -le 20 ]; do sleep 0.1; done
  kill -s KILL -- "-$child"
fi
for record in "$folder"/group-*; do
  group=\${record##*/group-}
  [ "$group" -gt 1 ] && kill -s KILL -- "-$group"
done
# A process may fork between being found and being killed, so look again.
[ -e /proc/self/environ ] && for sweep in 1 2 3 4 5; do
  found=$(grep -lszxF -e "$mark" /proc/[0-9]*/environ)
  [ "$found" ] || break
  for path in $found; do path=\${path#/proc/}; kill -s KILL "\${path%/environ}"; done
done
if [ -e "$folder/unused-session" ]; then
  rm -f -- "$(cat "$folder/unused-session")"
elif [ -e "$folder/used-session" ]; then
  touch -c -r "$folder/used-session" -- "$(cat "$folder/used-session")"
fi
exec rm -rf -- "$folder"
`;

function startWatchdog(folder: string, childPid: number): ChildProcess | undefined {
  if (process.platform === "win32") return undefined;
  return spawn("sh", ["-c", WATCHDOG, "dede-lifeline", folder, String(childPid), `${FOLDER_VARIABLE}=${folder}`], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    env: { PATH: `/usr/bin:/bin:${process.env.PATH}`, LC_ALL: "C" },
  });
}

async function removeFiles(folder: string): Promise<void> {
  await readFile(join(folder, "unused-session"), "utf8")
    .then((session) => rm(session))
    .catch(() => {});
  await rm(folder, { recursive: true, force: true }).catch(() => {});
}

/**
 * Sees to it that a child's processes and private folder go, even if this process is killed.
 * `childPid` is 0 when there is no child process. Call `cut` only after the child has exited.
 */
export function startLifeline(folder: string, childPid: number): { cut(): Promise<void> } {
  const watchdog = startWatchdog(folder, childPid);
  const ended = new Promise((resolve) => (watchdog ? watchdog.on("exit", resolve).on("error", resolve) : resolve(0)));
  const line = watchdog?.stdin as Socket | undefined;
  line?.on("error", () => {}).unref();
  watchdog?.unref();
  return {
    async cut(): Promise<void> {
      if (line?.writable) line.end("exited\n");
      // Any status but 0 means that no watchdog saw the job through.
      if ((await within(CUT_LIMIT_MS, ended)) && watchdog?.exitCode !== 0) await removeFiles(folder);
    },
  };
}

/** Goes before a shell command, on its first line, to mark its processes and record their group for the watchdog. */
export function shellPrefix(folder: string): string {
  const record = `true 2>/dev/null >"$${FOLDER_VARIABLE}/group-$$" || true`;
  return `export ${CHILD_VARIABLE}=1 ${FOLDER_VARIABLE}=${shellWord(folder)}; ${record}; `;
}

function groupExists(id: number): boolean {
  try {
    return process.kill(-id, 0);
  } catch {
    return false;
  }
}

/** An ended group's number can go to a stranger, whom the watchdog must not kill. */
export function forgetEndedGroups(folder: string): void {
  try {
    for (const name of readdirSync(folder)) {
      const id = /^group-(\d+)$/.exec(name)?.[1];
      if (id && !groupExists(Number(id))) rmSync(join(folder, name), { force: true });
    }
  } catch {
    // The folder has gone, and its records with it.
  }
}
