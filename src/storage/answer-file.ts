import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { newId } from "../contract/ids.ts";
import { storageFolder } from "./paths.ts";

/** Keeps a whole text where only this user can read it, outside the project, and returns the path. */
export function saveAnswer(agentDir: string, text: string): string {
  const folder = join(storageFolder(agentDir), "answers");
  const path = join(folder, `${newId()}.md`);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileSync(path, text, { mode: 0o600, flag: "wx" });
  return path;
}
