import { readdirSync, readFileSync } from "node:fs";

export interface LiveProcess {
  pid: number;
  /** Pi overwrites its arguments with its title, so every Pi that has started up is just `pi`. */
  command: string;
}

/**
 * The live processes that started with one of these `NAME=value` entries, and their descendants.
 * An environment outlasts the parent, the process group and a new title. Linux only.
 */
export function processesWith(marks: string[]): LiveProcess[] {
  const all = readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap(inspect);
  const found = new Set(all.filter(({ environment }) => marks.some((mark) => environment.includes(mark))));
  // A Set's iterator also visits what is added on the way.
  for (const { pid } of found) {
    for (const child of all) if (child.parent === pid) found.add(child);
  }
  return [...found].map(({ pid, command }) => ({ pid, command }));
}

function inspect(pid: string) {
  const read = (name: string) => readFileSync(`/proc/${pid}/${name}`, "utf8");
  try {
    const stat = read("stat");
    // The name before these fields may itself contain spaces and brackets.
    const [state, parent] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (state === "Z" || state === "X") return [];
    const command = read("cmdline").replaceAll("\0", " ").trim();
    return [{ pid: Number(pid), parent: Number(parent), command, environment: read("environ").split("\0") }];
  } catch {
    // It has just exited, or is another user's.
    return [];
  }
}
