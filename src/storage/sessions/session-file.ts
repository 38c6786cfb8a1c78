import { appendFileSync, closeSync, mkdirSync, openSync, readSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { SessionManager } from "@earendil-works/pi-coding-agent";
import type { ChildSession } from "../../contract/identity.ts";
import type { Master } from "../../host/master.ts";
import { messageOf } from "../../text/plain.ts";
import type { ForkPoint } from "./fork-point.ts";

/** Where the master's sessions go, unless that is Pi's usual place. */
export const sessionFolderOf = ({ session, args }: Master): string | undefined =>
  session.sessionManager.getCustomSessionDir() ?? args.sessionDir;

export function createSessionFile(master: Master, folder: string | undefined, fork?: ForkPoint): ChildSession {
  const parentSession = master.session.sessionFile;
  const manager = SessionManager.create(master.cwd, folder, parentSession ? { parentSession } : {});
  const file = String(manager.getSessionFile());
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, `${JSON.stringify(manager.getHeader())}\n`, { mode: 0o600, flag: "wx" });
  if (fork) appendFileSync(file, fork.entries);
  return { id: manager.getSessionId(), file };
}

/** Pi would start an empty conversation in silence. */
export function sessionFileFault({ id, file }: ChildSession): string | undefined {
  try {
    const descriptor = openSync(file, "r+");
    try {
      const head = Buffer.alloc(16 * 1024);
      const [header = ""] = head.toString("utf8", 0, readSync(descriptor, head)).split("\n");
      if (JSON.parse(header).id === id) return undefined;
    } finally {
      closeSync(descriptor);
    }
  } catch (error) {
    if (!(error instanceof SyntaxError)) return `its session file ${file} cannot be opened (${messageOf(error)})`;
  }
  return `its session file ${file} no longer holds its conversation`;
}

/** `pi -c` opens the newest file, so a child's file is kept at this time, behind its master's. */
export function timeBehind({ session }: Master): number {
  const stats = session.sessionFile ? statSync(session.sessionFile, { throwIfNoEntry: false }) : undefined;
  // Some file systems keep times to two seconds.
  return stats ? stats.mtimeMs - 2000 : 0;
}

export function backdate(file: string, timeMs: number): void {
  try {
    utimesSync(file, new Date(), new Date(timeMs));
  } catch {
    // A file that has gone cannot be mistaken for the master's.
  }
}
