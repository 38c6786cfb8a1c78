import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { recover } from "../src/changes/apply.ts";
import { newRepository } from "./support/repositories.ts";

function run(job: object, limit = "") {
  const command = [process.execPath, join(import.meta.dirname, "fixtures/troubled-changes.ts"), JSON.stringify(job)];
  const { stdout, signal } = spawnSync("sh", ["-c", `${limit}\nexec "$@"`, "sh", ...command], { encoding: "utf8" });
  return signal ?? JSON.parse(stdout);
}

/** Its undo moves files seven times, and then marks itself as done. */
async function afterTurn() {
  const { person, store, turn } = newRepository({ a: "1", "b/in": "1", c: "1".repeat(500_000) });
  const { record, undo } = await turn(() => {
    person.write({ a: "2", b: null, c: "2", "new/d": "new" });
    person.write({ b: "a file" });
  });
  return { person, store, undo, start: person.picture(), job: { top: person.top, store, record } };
}

describe("an apply", () => {
  it("that is killed at any point is taken back by recover", async () => {
    const { person, store, undo, start, job } = await afterTurn();
    for (let at = 1; at <= 8; at++) {
      expect(run({ ...job, trouble: "kill", at })).toBe("SIGKILL");
      expect(await recover(store)).toContain("has been taken back");
      expect(person.picture()).toEqual(start);
    }
    expect(await recover(store)).toBeUndefined();
    await undo();
    expect(person.git("status", "-s", "--ignored")).toBe("");
  });

  it("that was killed does not cost the person what they wrote since", async () => {
    const { person, store, start, job } = await afterTurn();
    run({ ...job, trouble: "kill", at: 6 });
    person.write({ a: "since" });
    expect(await recover(store)).toContain("left as found: a.");
    expect(person.picture()).toEqual({ ...start, a: expect.stringMatching(/since$/) });
  });

  it("gives way to a file that is saved meanwhile", async () => {
    const { person, start, job } = await afterTurn();
    expect(run({ ...job, trouble: "save", at: 6 })).toMatchObject({ kind: "conflict", files: ["c"] });
    expect(person.picture()).toEqual({ ...start, c: expect.stringMatching(/saved$/) });
  });

  it("changes nothing when a write or a move fails half-way", async () => {
    const { person, store, start, job } = await afterTurn();
    expect(run(job, "ulimit -f 200").error).toMatch(/^git: /);
    expect(person.picture()).toEqual(start);
    expect(run({ ...job, trouble: "full", at: 5 }).error).toContain("ENOSPC");
    expect(person.picture()).toEqual(start);
    expect(await recover(store)).toBeUndefined();
  });
});

it("a snapshot leaves out and names what it may not read", () => {
  const { home, person, store } = newRepository({ tracked: "1", fine: "1" });
  person.write({ untracked: "1", "closed/in": "1" });
  fs.mkdirSync(store);
  spawnSync("chmod", ["-R", "a+rwX", home.top]);
  for (const name of ["tracked", "untracked", "closed"]) person.chmod(name, 0);
  const taken = run({ top: person.top, store, trouble: "unreadable" });
  person.chmod("closed", 0o700);
  expect(taken).toMatchObject({ leftOut: ["closed/", "tracked", "untracked"] });
});
