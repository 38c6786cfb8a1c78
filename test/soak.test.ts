import { describe, expect, test } from "vitest";
import { soak } from "../scripts/soak/soak.ts";

// Few lanes reach every kind with this seed, and none of them waits out a deadline.
const SEED = "5986";

describe("a short soak", { timeout: 240_000 }, () => {
  test("lanes of every kind end, keep to the limit and the lease, are paid for, and leave nothing", async () => {
    const { faults, counts } = await soak("lanes", 34, SEED);
    expect(faults).toEqual([]);
    expect(Object.keys(counts)).toEqual(
      expect.arrayContaining([
        ...["process", "in-process", "fork", "continueFrom", "writers", "requests at the limit"],
        ...["retries", "refused", "cut off", "killed waiting", "killed mid-reply", "cancelled"],
        ...["rounds streamed", "rounds: Esc", "rounds: Esc in the call", "rounds: reload"],
      ]),
    );
  });

  test("a master killed around completions gets each result and its cost once", async () => {
    const { faults, counts } = await soak("kills", 5, SEED);
    expect(faults).toEqual([]);
    expect(counts.kills).toBe(5);
    for (const kind of [/^pane results/, /^background results/])
      expect(Object.keys(counts)).toContainEqual(expect.stringMatching(kind));
  });

  test("every child is listed and can be started from after a kill and a quit, at an exact cost", async () => {
    // With this seed, three rounds meet these endings with one child process.
    const { faults, counts } = await soak("restarts", 3, "88055");
    expect(faults).toEqual([]);
    const ways = ["after: kill", "after: quit", "after: refused", "with another model", "with another profile"];
    expect(Object.keys(counts)).toEqual(expect.arrayContaining(ways.map((way) => `startFrom ${way}`)));
  });

  test("no edit of three writers and their master is lost to a kill while applying, or to a conflict", async () => {
    const { faults, counts } = await soak("writers", 2, "104");
    expect(faults).toEqual([]);
    expect(Object.keys(counts)).toEqual(
      expect.arrayContaining(["trouble: kill while applying", "writers applied", "writers kept after a conflict"]),
    );
  });
});
