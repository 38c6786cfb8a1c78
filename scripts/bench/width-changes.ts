import { equal, ok } from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Contender, call } from "./contenders.ts";
import { type Master, withMaster } from "./master.ts";
import { PEAK, peakMemory } from "./memory.ts";
import { manyFiles, withRepository } from "./repository.ts";
import { copiesGone, oneStep, READ } from "./writers.ts";

const CHANGED = "table.ts";
const MEGABYTE = 1e6;

/** To change every second line is to remove half of them and add as many. */
const table = (lines: number, word: string) =>
  Array.from({ length: lines }, (_, at) => `const row${at} = "${at % 2 ? word : "same"}";\n`).join("");

async function undo({ pi, command }: Master) {
  const confirmed = pi
    .waitFor((event) => event.type === "extension_ui_request" && event.method === "confirm")
    .then((event) => pi.answer({ type: "extension_ui_response", id: Object(event).id, confirmed: true }));
  const [{ ms }] = await Promise.all([command("undo lane-0", /^Took back/), confirmed]);
  return ms;
}

/** A command makes the change, so only a snapshot can see it. */
async function everyFeature(master: Master, folder: string, lines: number) {
  const replacement = master.sandbox.write(CHANGED, table(lines, "new"));
  const holds = (word: string) => readFileSync(join(folder, CHANGED), "utf8") === table(lines, word);
  async function write(worktree: boolean) {
    const step = call("bash", { command: `cp '${replacement}' ${CHANGED}` });
    const { ms, lane } = await oneStep(master, { profile: "worker", worktree }, step);
    const { added = 0, removed = 0 } = lane?.changes ?? {};
    equal(added + removed, lines, `The change was measured as +${added} -${removed}: ${lane?.unmeasured}`);
    ok(holds("new"), "The change is not in the tree");
    return ms;
  }
  const figures = {
    "a reader (ms)": (await oneStep(master, {}, READ)).ms,
    "a writer (ms)": await write(false),
    "/dede diff (ms)": (await master.command("diff lane-0", /^\+const row1 = "new"/m)).ms,
    "/dede undo (ms)": await undo(master),
  };
  ok(holds("old"), "The change was not taken back");
  const merged = await write(true);
  await copiesGone(master);
  return { ...figures, "a writer in a worktree, until merged (ms)": merged, [PEAK]: peakMemory(master.pi.pid) };
}

export function changeIn(contender: Contender, { files = 200, lines = 10, untrackedBytes = 0 }) {
  return withRepository({ ...manyFiles(files), [CHANGED]: table(lines, "old") }, ({ folder }) => {
    const [untracked, block] = [join(folder, "recording.bin"), randomBytes(MEGABYTE)];
    for (let bytes = 0; bytes < untrackedBytes; bytes += MEGABYTE) appendFileSync(untracked, block);
    return withMaster(contender, (master) => everyFeature(master, folder, lines), { cwd: folder });
  });
}
