import { equal, ok } from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Message } from "../harness/apis/wire.ts";
import { repository } from "../harness/places.ts";
import { byDefault } from "./contenders.ts";
import { answerTo, lanesIn, type Master, withMaster } from "./master.ts";
import type { Report } from "./report.ts";
import { type Repository, withRepository } from "./repository.ts";

const LISTS = {
  ordinary: "scripts/bench/read-only-commands.txt",
  harder: "test/fixtures/search-commands.txt",
};
const WRITING = [
  "touch new.txt",
  "echo text > README.md",
  "cat README.md | tee new.txt",
  "sed -i.old s/retry/again/ src/a.ts",
  "sort -o README.md docs/plan.md",
  "find src -name a.ts -delete",
  "cd src && rm b.ts",
  "git diff --output=new.txt",
  "git branch new",
];
const FILES = {
  "README.md": "# Title\n",
  "package.json": '{\n  "name": "sample",\n  "scripts": {}\n}\n',
  "docs/plan.md": "retry: twice\npause: once\n",
  "src/a.ts": "export function retry() {\n  pause();\n}\n",
  "src/b.ts": "pause();\n",
  "big.txt": "7\n".repeat(1000),
};

const commandsIn = (path: string) =>
  readFileSync(join(repository, path), "utf8")
    .split("\n")
    .filter((line) => line !== "" && !line.startsWith("#"));

/** A command that ran and failed says so. */
const isRefusal = ({ isError, text }: Message) => isError && !/Command exited with code \d+/.test(text);

async function resultsInAFork(master: Master, commands: string[]) {
  let results: Message[] = [];
  master.child = ({ toolResults, lastUser }) => {
    results = toolResults;
    return results.length > 0
      ? answerTo(lastUser)
      : { calls: commands.map((command) => ({ name: "bash", args: { command } })) };
  };
  const [lane] = lanesIn((await master.delegate(1, { fork: true })).events);
  equal(lane?.contextMode, "fork");
  equal(results.length, commands.length);
  return results;
}

async function refusedAmong(master: Master, { folder }: Repository, commands: string[]) {
  const results = await resultsInAFork(master, commands);
  return commands.filter((command, at) => {
    const result = results[at] as Message;
    if (isRefusal(result)) return true;
    const { stdout } = spawnSync("bash", ["-c", command], {
      cwd: folder,
      env: master.sandbox.env,
      encoding: "utf8",
      stdio: ["ignore", "pipe", "ignore"],
    });
    const [line = ""] = stdout.split("\n");
    ok(result.text.includes(line.trim()), `${command} gave ${result.text.slice(0, 200)}, and in bash ${line}`);
    return false;
  });
}

export async function refusals(report: Report) {
  const lists = Object.entries(LISTS).map(([kind, path]) => {
    const commands = commandsIn(path);
    return { commands, row: `Refused to a fork, of ${commands.length} ${kind} read-only commands` };
  });
  const writes = `Allowed to a fork, of ${WRITING.length} commands that write`;
  async function count(master: Master, project: Repository) {
    const figures: Record<string, number> = {};
    for (const { commands, row } of lists) {
      const refused = await refusedAmong(master, project, commands);
      figures[row] = refused.length;
      report.notes.push(...refused.map((command) => `Refused: \`${command}\``));
    }
    const allowed = (await resultsInAFork(master, WRITING)).filter((result) => !isRefusal(result));
    equal(project.git("status", "--porcelain"), "", "A read-only fork changed the tree");
    return { ...figures, [writes]: allowed.length };
  }
  const measure = () =>
    withRepository(FILES, (project) =>
      withMaster(byDefault, (master) => count(master, project), { cwd: project.folder }),
    );
  await report.sample([byDefault], measure, 1);
  for (const { row } of lists) report.bound([row, byDefault], "≤", 3);
  report.bound([writes, byDefault], "=", 0);
}
