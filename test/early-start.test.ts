import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeEach, describe, expect, test } from "vitest";
import { expectRepeated } from "./support/forks.ts";
import { expectNothingLeft, shareWorld } from "./support/world.ts";

/** Configured for children, it records each thing that it gets to see. */
const WITNESS = `import { appendFileSync } from "node:fs";
export default (pi) => {
  const note = (what) => appendFileSync(process.env.HOME + "/seen", what + " " + process.pid + "\\n");
  note("load");
  for (const event of ["session_start", "session_shutdown"]) pi.on(event, () => note(event));
}`;

describe("a child started while its call is being written", () => {
  const world = shareWorld({
    files: { "../home/.pi/agent/witness.ts": WITNESS },
    config: {
      context: { forkMinTokens: 1e9 },
      additionalArgs: ["-e", "~/.pi/agent/witness.ts"],
      profiles: { worker: { env: { ONLY: "for workers" } } },
    },
  });
  const log = () => join(world().sandbox.home, "seen");
  const seen = (what: string) => readFileSync(log(), "utf8").match(new RegExp(`(?<=^${what} )\\d+`, "gm")) ?? [];
  const sessions = async () => readdirSync(dirname((await world().pi.state()).sessionFile));

  beforeEach(async () => {
    await world().pi.prompt("MASTER");
    await expectNothingLeft(world());
    world().sandbox.write(log(), "");
  });

  /** Holds the call in the middle of its goal until the child for `lane` has loaded. */
  async function holdCall(lane: object) {
    const before = { requests: world().childRequests().length, sessions: await sessions() };
    const { promise: until, resolve: finish } = Promise.withResolvers<void>();
    const result = world().delegate(lane, {}, { streamMs: 200, pause: { after: "HOLD", until } });
    await expect.poll(() => seen("load"), { timeout: 60_000 }).toHaveLength(1);
    expect(world().childRequests()).toHaveLength(before.requests);
    expect(seen("session_start")).toEqual([]);
    return { result, finish, before };
  }
  const goal = `${"Look closely. ".repeat(20)}HOLD on`;

  async function expectNoTrace(before) {
    await expectNothingLeft(world());
    expect(world().childRequests()).toHaveLength(before.requests);
    expect(await sessions()).toEqual(before.sessions);
    expect([...seen("session_start"), ...seen("session_shutdown")]).toEqual([]);
  }

  test("is the one that answers, with the request that a later start would send", async () => {
    const { result, finish } = await holdCall({ goal });
    finish();
    expect((await result).status).toBe("succeeded");
    expect(seen("session_start")).toEqual(seen("load"));
    await world().delegate({ goal });
    const [early, late] = world().childRequests().slice(-2);
    expect(early.body).toEqual(late.body);
  });

  test("can be a fork, and then a continuation, whose session it leaves alone meanwhile", async () => {
    const forked = await holdCall({ contextMode: "fork", goal });
    const master = world().masterRequests().at(-1);
    forked.finish();
    const [{ continuationHandle: continueFrom, sessionFile }] = (await forked.result).results;
    expectRepeated(master, world().childRequests().at(-1));
    expect(seen("session_start")).toEqual(seen("load"));

    await expectNothingLeft(world());
    world().sandbox.write(log(), "");
    const saved = readFileSync(sessionFile, "utf8");
    const continued = await holdCall({ continueFrom, goal });
    expect(readFileSync(sessionFile, "utf8")).toBe(saved);
    continued.finish();
    expect((await continued.result).results).toMatchObject([{ status: "succeeded", continuationIndex: 1 }]);
    expect(seen("session_start")).toEqual(seen("load"));
  });

  test("leaves no trace when the call is aborted", async () => {
    const { result, before } = await holdCall({ goal });
    await world().pi.abort();
    await result;
    await expectNoTrace(before);
  });

  test("leaves no trace when the call turns out to be invalid", async () => {
    const { result, finish, before } = await holdCall({ goal, timeoutSeconds: 1 });
    finish();
    expect((await result).isError).toBe(true);
    await expectNoTrace(before);
  });

  test("is replaced when a late profile needs another process", async () => {
    const { result, finish, before } = await holdCall({ goal, profile: "worker" });
    const [guess] = seen("load");
    finish();
    expect((await result).status).toBe("succeeded");
    expect(world().childRequests().at(-1).tools).toContain("write");
    await expectNothingLeft(world());
    expect([...seen("session_start"), ...seen("session_shutdown")]).not.toContain(guess);
    expect(await sessions()).toHaveLength(before.sessions.length + 1);
  });

  test("leaves no trace when the master is killed", async () => {
    const folder = dirname((await world().pi.state()).sessionFile);
    const { result, before } = await holdCall({ goal });
    world().pi.kill("SIGKILL");
    await expect(result).rejects.toThrow("SIGKILL");
    await expectNothingLeft(world());
    expect(readdirSync(folder)).toEqual(before.sessions);
  });
});
