import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import type { SessionStartEvent } from "@earendil-works/pi-coding-agent";
import type { Master } from "../host/master.ts";
import { lockHolder } from "../processes/lock.ts";
import { JOURNAL_FILE } from "../storage/journal/records.ts";
import { PaneFolder } from "../storage/pane-folder.ts";

const KEPT_MS = 30 * 24 * 60 * 60 * 1000;

const isOld = (...paths: string[]): boolean =>
  paths.every((path) => Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) > KEPT_MS);

/** Removes the folders of long-closed children, and returns those that are left. */
function prune(folder: string): PaneFolder[] {
  const children = readdirSync(folder).flatMap((name) =>
    name.startsWith("dede_") ? new PaneFolder(join(folder, name)) : [],
  );
  if (lockHolder(join(folder, "owner"))) return children;
  const old = children.filter(
    (child) => isOld(child.path, join(child.path, JOURNAL_FILE)) && child.liveness() === "dead",
  );
  const isSpent = old.length === children.length && isOld(join(folder, "state.json"));
  for (const path of isSpent ? [folder] : old.map(({ path }) => path)) rmSync(path, { recursive: true, force: true });
  return children.filter((child) => !old.includes(child));
}

/** Tidies this project's saved children, and tells the person of panes that this session cannot reach. */
export function surveyProject(master: Master, { reason, previousSessionFile }: SessionStartEvent): void {
  const root = join(master.projectFolder, "sessions");
  const live: string[] = [];
  for (const { name: id } of readdirSync(root, { withFileTypes: true }).filter((entry) => entry.isDirectory())) {
    // This session's results may be about to be delivered, however old they are.
    if (id === master.session.sessionId) continue;
    const children = prune(join(root, id));
    const names = children.flatMap((child) => (child.liveness() === "dead" ? [] : (child.read()?.heading.id ?? [])));
    if (names.length > 0) live.push(`${names.join(", ")} (pi --session ${id})`);
    const wasLeft = (reason === "new" || reason === "fork") && previousSessionFile?.includes(id);
    if (wasLeft && children.some(({ inbox }) => existsSync(inbox)))
      master.tell(`The last session's panes are closed, and their results are kept. To get back: pi --session ${id}`);
  }
  if (live.length > 0 && reason !== "reload") master.tell(`Live panes of other sessions: ${live.join("; ")}`);
}
