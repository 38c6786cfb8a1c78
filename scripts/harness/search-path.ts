import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";

const tools = ["rg", "fd", "git", "tmux", "zellij"];
const basics = `sh bash ps find grep sed awk xargs diff which
  basename cat chmod cp cut date dirname du echo env false head id kill ln ls mkdir mkfifo mktemp mv od printenv printf
  pwd readlink realpath rm rmdir seq sleep sort stat tail tee test touch tr true uname uniq wc yes`.split(/\s+/);

/** A PATH with this Node, the tools and the system's programs. */
export function searchPath(): string {
  const ours = process.env.PATH?.split(delimiter) ?? [];
  const folders = tools.map((tool) => folderWith(tool, ours));
  // Our own order is kept, so that one tool's folder does not shadow another tool with an older copy.
  const needed = ours.filter((folder) => folders.includes(folder));
  return [...new Set([dirname(process.execPath), ...needed, "/usr/bin", "/bin"])].join(delimiter);
}

/** Makes a folder of links that serves as a PATH without Node, which often shares its own folder with the tools. */
export function linkPrograms(links: string): string {
  if (existsSync(links)) return links;
  mkdirSync(links);
  const folders = searchPath().split(delimiter);
  for (const program of [...tools, ...basics]) {
    const folder = folderWith(program, folders);
    if (folder) symlinkSync(join(folder, program), join(links, program));
  }
  return links;
}

function folderWith(program: string, folders: string[]): string | undefined {
  return folders.find((folder) => existsSync(join(folder, program)));
}
