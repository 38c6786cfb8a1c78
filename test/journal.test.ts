import {
  appendFileSync,
  linkSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { emptyReport } from "../src/contract/lane-result.ts";
import type { LaneHeading } from "../src/contract/result.ts";
import { appendRecord } from "../src/storage/journal/append.js";
import type { JournalRecord } from "../src/storage/journal/records.ts";
import { SavedChild } from "../src/storage/journal/saved-child.ts";
import { TurnJournal } from "../src/storage/journal/turn-journal.ts";
import type { ChildState } from "../src/storage/state-file.ts";

const RUNS = { seed: 7, numRuns: 60 };
const MIB = 1024 * 1024;
const root = mkdtempSync(join(tmpdir(), "dede-journal-"));
afterAll(() => rmSync(root, { recursive: true }));

const heading: LaneHeading = {
  id: "a",
  goal: "g",
  profile: "scout",
  runtime: "pane",
  model: "p/m",
  thinking: "low",
  tools: [],
  contextMode: "isolated",
  notes: [],
  sessionId: "s",
};
const report = (finalText: string) => ({ ...emptyReport("p/m", "succeeded"), finalText });
const newChild = () => new SavedChild(mkdtempSync(join(root, "child-")), { cursor: 0, turns: [] });
const turnsIn = (child: SavedChild) => child.state.turns.map(({ turnId }) => turnId);
const lineOf = (record: object) => `${JSON.stringify(record)}\n`;
const bytesOf = (records: object[]) => Buffer.from(records.map(lineOf).join(""));
const completed = (records: JournalRecord[]) => [
  ...new Set(records.flatMap(({ type, turnId }) => (type === "completion" ? turnId : []))),
];

const text = fc.string({ unit: fc.constantFrom("a", "é", "😀", "\n", "\u2028", "\0", '"') });
/** Turn ids repeat, and clocks run any way. */
const record = fc
  .tuple(
    fc.record({ turnId: fc.constantFrom("t1", "t2", "t3", "t4"), ts: fc.integer() }),
    fc.oneof(
      fc.constant({ type: "turn_started", by: "master", heading }),
      text.map((activity) => ({ type: "tool_activity", activity })),
      text.map((question) => ({ type: "needs_input", question })),
      text.map((answer) => ({ type: "completion", by: "master", heading, report: report(answer), outputError: "x" })),
      text.map((cause) => ({ type: "process_exited", cause })),
    ),
  )
  .map(([place, body]) => ({ version: 2, eventId: "e", ...place, ...body }) as JournalRecord);
const records = fc.array(record, { maxLength: 12 });

describe("reading a journal", () => {
  test("gives the same state however the bytes arrive, and wherever the master restarts", () => {
    const cuts = fc.array(fc.record({ size: fc.integer({ min: 1, max: 700 }), restarts: fc.boolean() }));
    const property = fc.property(records, cuts, (all, pieces) => {
      const whole = newChild();
      let [child, rest] = [newChild(), bytesOf(all)];
      writeFileSync(whole.journal, rest);
      whole.catchUp();
      const seen: string[] = [];
      for (const { size, restarts } of [...pieces, { size: rest.length, restarts: false }]) {
        appendFileSync(child.journal, rest.subarray(0, size));
        rest = rest.subarray(size);
        const { completions, badLines } = child.catchUp();
        expect(badLines).toBe(0);
        seen.push(...completions.map(({ turnId }) => turnId));
        if (restarts) child = new SavedChild(child.folder, JSON.parse(JSON.stringify(child.state)) as ChildState);
      }
      expect(seen).toEqual(completed(all));
      expect(child.state).toEqual(whole.state);
    });
    return fc.assert(property, RUNS);
  });

  test("keeps the first completion of each turn, in file order", () => {
    const property = fc.property(records, (all) => {
      const child = newChild();
      writeFileSync(child.journal, bytesOf([...all, ...all.toReversed()]));
      child.catchUp();
      expect(turnsIn(child)).toEqual(completed(all));
      for (const id of turnsIn(child)) {
        const first = all.find(({ type, turnId }) => type === "completion" && turnId === id);
        expect(child.resultOf(id).finalText).toBe(first.report.finalText);
      }
    });
    return fc.assert(property, RUNS);
  });

  test("loses only the damaged line, whether it is torn, NULs, noise or another shape", () => {
    const wrong = fc.constantFrom({ version: 3 }, { type: "novel" }, { eventId: "../up" }, { turnId: 1 });
    const damage = fc.oneof(
      fc.tuple(record, fc.integer({ min: 1, max: 60 })).map(([torn, size]) => bytesOf([torn]).subarray(0, size)),
      fc.integer({ min: 1, max: 5000 }).map((size) => Buffer.alloc(size)),
      fc.uint8Array({ min: 11, minLength: 1 }).map((noise) => Buffer.from(noise)),
      fc.tuple(record, wrong).map(([good, change]) => bytesOf([{ ...good, ...change }])),
    );
    const property = fc.property(fc.array(fc.tuple(damage, record), { maxLength: 8 }), (pairs) => {
      const child = newChild();
      for (const [bad, good] of pairs) {
        appendFileSync(child.journal, bad);
        appendRecord(child.journal, good);
      }
      expect(child.catchUp().badLines).toBe(pairs.length);
      expect(turnsIn(child)).toEqual(completed(pairs.map(([, good]) => good)));
    });
    return fc.assert(property, RUNS);
  });

  test("repeats nothing when the file has been cut short", () => {
    const child = newChild();
    const finish = (turnId: string) =>
      new TurnJournal(child.folder, turnId, "master").complete(heading, report("x"), root);
    finish("t1");
    const first = readFileSync(child.journal);
    for (const turnId of ["t2", "t3"]) finish(turnId);
    child.catchUp();
    writeFileSync(child.journal, first);
    finish("t4");
    expect(child.catchUp().completions.map(({ turnId }) => turnId)).toEqual(["t4"]);
    expect(child.resultOf("t2")).toMatchObject({ status: "failed", finalText: "" });
  });
});

describe("a snapshot", () => {
  function save(answer: string, child = newChild(), turnId = "t") {
    new TurnJournal(child.folder, turnId, "master").complete(heading, report(answer), root);
    child.catchUp();
    return { child, result: child.resultOf(turnId) };
  }

  test("is private, and is not changed by the next turn", () => {
    const { child, result } = save("first é");
    save("second", child, "next");
    expect(child.resultOf("t")).toEqual(result);
    expect(readFileSync(result.artifactPath, "utf8")).toBe("first é");
    expect([result.artifactPath, child.journal].map((file) => statSync(file).mode & 0o777)).toEqual([0o600, 0o600]);
  });

  test("holds 1 MiB; a longer answer is recorded with the error, its start and a file that has it all", () => {
    expect(save("a".repeat(MIB)).result.finalText).toHaveLength(MIB);
    const { result } = save("a".repeat(MIB + 1));
    expect(result).toMatchObject({ status: "succeeded", finalText: "a".repeat(4096) });
    expect(result.notes.join()).toContain(`the limit is ${MIB}`);
    expect(statSync(result.artifactPath).size).toBe(MIB + 1);
  });

  test("is never written through a link", () => {
    const child = newChild();
    const other = join(child.folder, "other.txt");
    writeFileSync(other, "untouched");
    symlinkSync(other, join(child.folder, "output.md"));
    expect(save("answer", child).result.finalText).toBe("answer");
    expect(readFileSync(other, "utf8")).toBe("untouched");
  });

  test.each([
    ["a symbolic link", symlinkSync, "is a link"],
    ["a hard link", linkSync, "is a link"],
    ["other text", (_: string, file: string) => writeFileSync(file, "edited"), "has changed"],
    ["a huge file", (_: string, file: string) => writeFileSync(file, Buffer.alloc(MIB + 1)), "the limit is"],
    ["nothing", () => {}, "ENOENT"],
  ])("that is replaced by %s is reported, not read", (_, replace, cause) => {
    const { child, result } = save("answer");
    rmSync(result.artifactPath);
    const other = join(child.folder, "other.md");
    writeFileSync(other, "answer");
    replace(other, result.artifactPath);
    const errorMessage = expect.stringContaining(cause);
    expect(child.resultOf("t")).toMatchObject({ status: "failed", finalText: "", errorMessage });
  });
});
