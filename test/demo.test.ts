import { execFile } from "node:child_process";
import { globSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";

const root = resolve(import.meta.dirname, "..");
const files = () => globSync(["*", ".*", "{src,skills,scripts}/**"], { cwd: root }).sort();

test("the demo ends by itself with three answers that are true of this repository and a worker's measured facts, and leaves no file in it", async () => {
  const before = files();
  const { stdout: output } = await promisify(execFile)(process.execPath, ["scripts/demo.ts"], { cwd: root });

  expect(output).toContain("The model is scripted");
  expect(output.match(/^## \w+: succeeded \(/gm)).toHaveLength(3);
  expect(output.match(/^measured: 1 tool call$/gm)).toHaveLength(3);
  expect(output).toContain("Delegated to 3 children");
  expect(output).toMatch(/1 file \+1 -1: src\/contract\/limits.ts\ncommands: .*sh check.sh: exit 1\n> Done/);
  expect(output).toContain("+export const MAX_LANES = 4;");
  const cited = (folder: string, pattern: RegExp) => {
    const [, file = "", line = "", word = ""] = pattern.exec(output) ?? [];
    expect(readFileSync(resolve(root, folder, file), "utf8").split("\n")[Number(line) - 1]).toContain(word);
  };
  cited("src/contract", /(limits\.ts):(\d+) (\w+)/);
  cited(".", /(src\/\S+):(\d+) uses (\S+)/);
  cited("src", /(extension\.ts):(\d+) (\w+)/);
  expect(files()).toEqual(before);
});
