import { mkdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import {
  type AgentSession,
  parseSessionEntries,
  type SessionEntry,
  SessionManager,
} from "@earendil-works/pi-coding-agent";
import type { ChildSession } from "../../contract/identity.ts";
import { attempt } from "../../processes/timing.ts";
import { messageOf } from "../../text/plain.ts";

interface Master {
  session: AgentSession;
  cwd: string;
  args: { sessionDir?: string };
}

/** Where the master's sessions go, unless that is Pi's usual place. */
export const sessionFolderOf = ({ session, args }: Master): string | undefined =>
  session.sessionManager.getCustomSessionDir() ?? args.sessionDir;

/** A child's session before its file is written. */
export class NewSession implements ChildSession {
  readonly id: string;
  readonly file: string;
  readonly #header: object;

  constructor(master: Master, folder: string | undefined) {
    const parentSession = master.session.sessionFile;
    const manager = SessionManager.create(master.cwd, folder, parentSession ? { parentSession } : {});
    this.id = manager.getSessionId();
    this.file = String(manager.getSessionFile());
    this.#header = { ...manager.getHeader() };
  }

  /** Pi starts in the folder that the header names. If this throws, it has left nothing. */
  write(cwd: string, entries: readonly SessionEntry[] = []): void {
    const lines = [{ ...this.#header, cwd }, ...entries].map((entry) => `${JSON.stringify(entry)}\n`);
    mkdirSync(dirname(this.file), { recursive: true });
    try {
      writeFileSync(this.file, lines.join(""), { mode: 0o600 });
    } catch (error) {
      attempt(() => rmSync(this.file, { force: true }));
      throw error;
    }
  }
}

/** Throws with the cause. Given a missing or damaged file, Pi would go on in silence with less of the conversation. */
export function readSession({ id, file }: ChildSession): SessionEntry[] {
  let text: string;
  try {
    text = readFileSync(file, { encoding: "utf8", flag: "r+" });
  } catch (error) {
    throw new Error(`its session file ${file} cannot be opened (${messageOf(error)})`);
  }
  const [header, ...rest] = parseSessionEntries(text);
  const entries = rest as SessionEntry[];
  const ids = new Set(entries.map((entry) => entry?.id));
  // The first entry of a fork follows the inherited messages, which are stored elsewhere.
  const isBroken = entries.some(
    (entry, index) => !entry?.id || (index > 0 && entry.parentId && !ids.has(entry.parentId)),
  );
  if (header?.id !== id || isBroken) throw new Error(`its session file ${file} no longer holds its conversation`);
  return entries;
}

/** `pi -c` opens the newest file, so a child's file is kept at this time, behind its master's. Absent if that has none. */
export function timeBehind({ session }: Master): number | undefined {
  const stats = session.sessionFile ? statSync(session.sessionFile, { throwIfNoEntry: false }) : undefined;
  // Some file systems keep times to two seconds.
  return stats && stats.mtimeMs - 2000;
}

export const backdate = (file: string, timeMs: number): void =>
  attempt(() => utimesSync(file, new Date(), new Date(timeMs)));
