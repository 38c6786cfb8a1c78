import { rmSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { byGoal, gate } from "./support/children.ts";
import { expectNothingLeft, goalOf, shareWorld, startWorld } from "./support/world.ts";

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

test("writers take turns across calls and across masters, while a reader goes on", async () => {
  const world = await startWorld({ config });
  const [first, second] = [gate(), gate()];
  const order = [];
  const plans = byGoal({ first: first.step, second: second.step });
  world.child = async (request) => {
    order.push(`+${goalOf(request)}`);
    const reply = await plans(request);
    order.push(`-${goalOf(request)}`);
    return reply;
  };
  const worker = (goal: string) => ({ profile: "worker", goal });
  const both = world.turn({
    calls: [callOf([worker("first")], inProcess), callOf([worker("second"), { goal: "read" }], inProcess)],
  });
  await world.model.waitFor((request) => goalOf(request) === "read");
  first.open();
  await second.reached;

  await world.start();
  const other = world.delegate([worker("third"), { goal: "read again" }], inProcess);
  await world.model.waitFor((request) => goalOf(request) === "read again");
  second.open();
  await Promise.all([both, other]);
  expect(order.filter((step) => !step.includes("read")).join(" ")).toBe("+first -first +second -second +third -third");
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
    expect(text).toMatch(new RegExp(`dede_invented00 is unknown.*Live handles: ${b} \\(continueFrom\\), ${a}`));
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

  test("the latest twelve are kept, and an older one is refused with its session", async () => {
    const [oldest, kept] = [await finished(), await finished()];
    for (let count = 0; count < 11; count++) await finished();
    const { text } = await run({ continueFrom: oldest.continuationHandle, goal: "again" });
    expect(text).toContain(`only the latest 12 are kept (its conversation: pi --session ${oldest.sessionId})`);
    expect((await run({ continueFrom: kept.continuationHandle, goal: "again" })).status).toBe("succeeded");
  });

  test("they end with the master's session", async () => {
    const { continuationHandle: continueFrom } = await finished();
    await world().pi.send({ type: "new_session" });
    expect((await run({ continueFrom, goal: "again" })).text).toContain("Live handles: none");
  });
});
