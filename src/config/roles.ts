import { readdirSync, realpathSync, type Stats, statSync } from "node:fs";
import { basename, join } from "node:path";
import { parseRole, type RoleFile } from "./role-file.ts";
import { fileFault, readTextFile } from "./text-file.ts";

export interface SkippedFile {
  path: string;
  why: string;
  /** False for a file that is disabled, shadowed or a README. */
  isFault: boolean;
}

type Parsed = ReturnType<typeof parseRole>;

const FILE_BYTES = 256 * 1024;
const MAX_ENTRIES = 5000;

const cache = new Map<string, { stamp: string; role: Parsed }>();

function readRole(path: string, { size, mtimeMs, ctimeMs }: Stats): Parsed {
  const stamp = `${size} ${mtimeMs} ${ctimeMs}`;
  const known = cache.get(path);
  if (known?.stamp === stamp) return known.role;
  const role = parseRole(readTextFile(path, FILE_BYTES), path);
  cache.set(path, { stamp, role });
  return role;
}

/** The roles of one folder, shallowest first. `visited` holds real paths, so that a link cannot lead round in a loop. */
function* rolesUnder(folder: string, visited: Set<string>, skipped: SkippedFile[]): Generator<[string, Parsed]> {
  const queue = [folder];
  for (const [at, path] of queue.entries()) {
    if (at > MAX_ENTRIES) {
      skipped.push({ path: folder, why: `only its first ${MAX_ENTRIES} entries were read`, isFault: true });
      return;
    }
    const isMarkdown = /\.md$/i.test(path);
    try {
      const stats = statSync(path, { throwIfNoEntry: isMarkdown });
      if (stats?.isDirectory()) {
        const real = realpathSync(path);
        const names = visited.has(real) ? [] : readdirSync(path).filter((name) => !/^(\.|node_modules$)/.test(name));
        visited.add(real);
        for (const name of names.sort()) queue.push(join(path, name));
      } else if (stats && isMarkdown) yield [path, readRole(path, stats)];
      else if (stats && path === folder) throw new Error("it is not a folder");
    } catch (error) {
      skipped.push({ path, why: fileFault(error), isFault: basename(path).toLowerCase() !== "readme.md" });
    }
  }
}

/** Earlier folders win. The roles are shared with later calls, so do not change them. */
export function readRoles(folders: string[]): { roles: RoleFile[]; skipped: SkippedFile[] } {
  const roles: RoleFile[] = [];
  const skipped: SkippedFile[] = [];
  const visited = new Set<string>();
  const owners = new Map<string, string>();
  for (const folder of folders) {
    const disabled: [string, string][] = [];
    for (const [path, role] of rolesUnder(folder, visited, skipped)) {
      const key = role.name.toLowerCase();
      if (owners.has(key)) skipped.push({ path, why: `${owners.get(key)} has the same name`, isFault: false });
      else if ("isDisabled" in role) disabled.push([key, path]);
      else {
        owners.set(key, path);
        roles.push(role);
      }
    }
    // A disabled file hides its name in later folders, but not the newer copy beside it.
    for (const [key, path] of disabled) {
      skipped.push({ path, why: "it is disabled", isFault: false });
      if (!owners.has(key)) owners.set(key, path);
    }
  }
  return { roles, skipped };
}
