import { rmSync, writeFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { makeScratchFolder } from "../scripts/harness/places.ts";
import { Lease } from "../src/processes/lease.ts";
import { type Lock, tryLock } from "../src/processes/lock.ts";
import { byGoal, gate } from "./support/children.ts";
import { dede } from "./support/deliveries.ts";
import { expectNothingLeft, goalOf, shareWorld, startWorld, type World } from "./support/world.ts";

const inProcess = { runtime: "in-process" };
const config = { context: { forkMinTokens: 1e9 } };
const callOf = (agents: object[], more: object = {}) => ({
  name: "dede_delegate",
  args: { ...more, objective: "Test", agents },
});
const lanes = (...goals: string[]) => goals.map((goal) => ({ goal }));

test("a session's first two calls share three slots, first in, first out", async () => {
  const world = await startWorld();
  const gates = Object.fromEntries([..."abcdef"].map((goal) => [goal, gate()]));
  const alive = [];
  world.child = (request) => {
    alive.push(world.strays().filter(({ command }) => /^pi$|--mode rpc/.test(command)).length);
    return gates[goalOf(request)].step(request);
  };
  const turn = world.turn({ calls: [callOf(lanes("a", "b", "c")), callOf(lanes("d", "e", "f"))] });

  await Promise.all([..."abc"].map((goal) => gates[goal].reached));
  for (const [finishing, next] of ["bd", "ce", "af"]) {
    gates[finishing].open();
    await gates[next].reached;
    expect(goalOf(world.childRequests().at(-1))).toBe(next);
  }
  for (const { open } of Object.values(gates)) open();

  expect((await turn).map(({ results }) => results.map(({ goal }) => goal).join(""))).toEqual(["abc", "def"]);
  expect(Math.max(...alive)).toBe(3);
});

describe("the writer lease", () => {
  const worker = (goal: string) => ({ id: goal, profile: "worker", goal });
  /** Gives what the lane says while it waits. Without the wait, it gives the lane's request to the model. */
  const waitOf = ({ pi, model }: World, goal: string) => {
    const doing = (event) => event.partialResult?.details?.results?.find(({ id }) => id === goal)?.doing;
    const waiting = pi.waitFor((event) => /lease/.test(doing(event))).then(doing);
    return Promise.race([waiting, model.waitFor((request) => goalOf(request) === goal).then(() => "it began")]);
  };

  test("makes writers take turns across calls and across masters in one repository, while a reader goes on", async () => {
    const world = await startWorld({ config, git: true, files: { "pkg/a": "" } });
    const [first, second] = [gate(), gate()];
    world.child = byGoal({ first: first.step, second: second.step });
    const secondWaits = waitOf(world, "second");
    const both = world.turn({
      calls: [callOf([worker("first")], inProcess), callOf([worker("second"), { goal: "read" }], inProcess)],
    });
    expect(await secondWaits).toContain('which lane "first"');
    await world.model.waitFor((request) => goalOf(request) === "read");
    first.open();
    await second.reached;

    const { pid } = world.pi;
    await world.start({ cwd: "pkg" });
    const thirdWaits = waitOf(world, "third");
    const other = world.delegate([worker("third"), { goal: "read again" }], inProcess);
    expect(await thirdWaits).toMatch(new RegExp(`which lane "second" .* in Pi process ${pid}`));
    await world.model.waitFor((request) => goalOf(request) === "read again");
    second.open();
    expect([...(await both), await other].map(({ status }) => status)).toEqual(Array(3).fill("succeeded"));
  });

  test("is not taken by a background writer that has no slot yet, and refuses a waiting call once it is", async () => {
    const world = await startWorld({ config });
    const [a, b, queued] = [gate(), gate(), gate()];
    world.child = byGoal({ a: a.step, b: b.step, queued: queued.step });
    await world.delegate([...lanes("a", "b"), worker("queued")], { ...inProcess, background: true });
    await Promise.all([a.reached, b.reached]);
    expect((await world.delegate(worker("urgent"), inProcess)).status).toBe("succeeded");
    await dede(world, "stop lane-1");
    await queued.reached;
    expect((await world.delegate(worker("late"), inProcess)).text).toMatch(/lane "queued".* holds the writer lease/);
  });

  test("serves waiters in the order they came, and one that gives up names the holder", async () => {
    const folder = makeScratchFolder("lease-");
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const suspended = tryLock(folder, { name: "a suspended Pi" }) as Lock;
    const [one, other] = [new Lease(() => folder), new Lease(() => folder)];
    const served: string[] = [];
    const join = async (lease: Lease, name: string, patienceSeconds = 60) => {
      const waits = Promise.withResolvers<string>();
      const ticket = { name, patienceSeconds, onWait: waits.resolve };
      const done = lease.hold(ticket, new AbortController().signal, async () => served.push(name));
      done.catch(() => {});
      await waits.promise;
      return { done };
    };
    const waiters = [await join(one, "1"), await join(one, "2"), await join(other, "3"), await join(one, "4")];
    await expect((await join(other, "impatient", 0.25)).done).rejects.toThrow(
      "It gave up after waiting 0.25 s for the writer lease, which a suspended Pi holds.",
    );
    suspended.release();
    await Promise.all(waiters.map(({ done }) => done));
    expect(served).toEqual(["1", "2", "3", "4"]);
  });
});

describe("handles", () => {
  const world = shareWorld({ config });
  const run = (lane: object | object[]) => world().delegate(lane, inProcess);
  const finished = async (lane: object = {}) => (await run({ goal: "start", ...lane })).results[0];

  test("a continuation may repeat its identity, and may not change it", async () => {
    const identity = {
      profile: "scout",
      model: "resp/cheap",
      thinking: "high",
      tools: ["read"],
      systemPrompt: "Terse.",
    };
    const { continuationHandle: continueFrom } = await finished(identity);
    const changes = { profile: "worker", model: "anth/main", thinking: "low", tools: ["ls"], systemPrompt: "Long." };
    const { text } = await run({ continueFrom, ...changes, env: { A: "1" }, contextMode: "fork", goal: "again" });
    expect(text).toContain("profile, model, thinking, contextMode, systemPrompt, env, tools cannot change");

    for (const [at, repeated] of [identity, {}].entries()) {
      const { results } = await run({ continueFrom, ...repeated, goal: "again", timeoutSeconds: 900 });
      expect(results).toMatchObject([{ model: "resp/cheap", tools: ["read"], continuationIndex: at + 1 }]);
      expect(world().childRequests().at(-1).system).toContain("Terse.");
    }
  });

  test("the result names the model that replied, and a continuation may repeat that name", async () => {
    const { child } = world();
    world().child = () => ({ text: "Fine.", model: "cheap-dated" });
    const { continuationHandle: continueFrom, model } = await finished({ model: "comp/cheap" });
    world().child = child;
    expect(model).toBe("comp/cheap-dated");
    expect((await run({ continueFrom, model, goal: "again" })).status).toBe("succeeded");
  });

  test("claims are all or nothing, and two handles run side by side", async () => {
    const [a, b] = [await finished(), await finished()].map(({ continuationHandle }) => continuationHandle);
    const pair = (other: string) => [
      { continueFrom: a, goal: "one" },
      { continueFrom: other, goal: "two" },
    ];
    const { text } = await run(pair("dede_invented00"));
    expect(text).toMatch(new RegExp(`dede_invented00 is unknown.*lane-1 \\(${a}\\), lane-1 \\(${b}\\)`));
    expect((await run(pair(a))).text).toContain("name the same handle");
    expect((await run(pair(b))).results).toMatchObject([{ continuationIndex: 1 }, { continuationIndex: 1 }]);
  });

  test("a handle that another call holds is busy", async () => {
    const { continuationHandle: continueFrom } = await finished();
    const calls = ["one", "two"].map((goal) => callOf([{ continueFrom, goal }]));
    const [first, second] = await world().turn({ calls });
    expect(first.status).toBe("succeeded");
    expect(second.text).toContain(`${continueFrom} is busy`);
  });

  test.each([
    ["missing", (file) => rmSync(file)],
    ["emptied", (file) => writeFileSync(file, "")],
  ])("a continuation whose session file is %s is refused by name", async (_, spoil) => {
    const { continuationHandle: continueFrom, sessionFile } = await finished();
    await expectNothingLeft(world());
    spoil(sessionFile);
    expect(await run({ continueFrom, goal: "again" })).toMatchObject({
      isError: true,
      text: expect.stringContaining(sessionFile),
    });
  });

  test("the latest twelve are kept, and an older one is pointed to startFrom", async () => {
    const [oldest, kept] = [await finished(), await finished()];
    for (let count = 0; count < 11; count++) await finished();
    const { text } = await run({ continueFrom: oldest.continuationHandle, goal: "again" });
    expect(text).toContain("only the latest 12 are kept. To go on from its conversation, put it in startFrom.");
    expect((await run({ continueFrom: kept.continuationHandle, goal: "again" })).status).toBe("succeeded");
  });

  test("they end with the master's session", async () => {
    const { continuationHandle: continueFrom } = await finished();
    await world().pi.send({ type: "new_session" });
    expect((await run({ continueFrom, goal: "again" })).text).toContain("is unknown in this session");
  });
});
