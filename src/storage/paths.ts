import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";

/** Nothing here makes a folder. Whoever first writes in one makes it, with mode 0700. */
export const storageFolder = (agentDir: string): string => join(agentDir, "dede");
export const projectsFolder = (agentDir: string): string => join(storageFolder(agentDir), "projects");

function projectFolder(agentDir: string, realPath: string): string {
  return join(projectsFolder(agentDir), createHash("sha256").update(realPath).digest("hex").slice(0, 16));
}

/** Holds a folder for each master session that was started in `realCwd`. */
export const sessionsFolder = (agentDir: string, realCwd: string): string =>
  join(projectFolder(agentDir, realCwd), "sessions");

/** `tree` is a repository's top folder, or outside git the master's own. */
export const leaseFolder = (agentDir: string, tree: string): string => join(projectFolder(agentDir, tree), "writer");

/** Holds a folder of snapshots and private copies for each master session. */
export const workFolder = (agentDir: string, tree: string): string => join(projectFolder(agentDir, tree), "work");

export const prefixFile = (sessionFolder: string): string => join(sessionFolder, "prefixes.ndjson");
export const lookupFolder = (sessionFolder: string): string => join(sessionFolder, "conversation");
export const lookupFile = (sessionFolder: string): string => join(lookupFolder(sessionFolder), "conversation.md");
export const copiesFolder = (storeFolder: string): string => join(storeFolder, "copies");
/** It exists while a change is being written to the person's tree. */
export const applyJournal = (storeFolder: string): string => join(storeFolder, "applying.json");
/** It exists while a private copy may hold work that the person's tree does not. */
export const unlandedMarker = (copy: string): string => `${copy}.unlanded`;

export const isHandle = (name: string): boolean => /^dede_[a-z0-9]{10}$/.test(name);

/** A folder that is missing or unreadable holds nothing. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

export const pathsIn = (folder: string): string[] => namesIn(folder).map((name) => join(folder, name));
