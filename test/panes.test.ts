import { existsSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import type { LaneResult } from "../src/contract/result.ts";
import { byGoal, gate, use } from "./support/children.ts";
import {
  comeBack,
  dede,
  delivered,
  expectExactCost,
  ISOLATED,
  resultFor,
  sessionFolder,
  wakeUps,
} from "./support/deliveries.ts";
import { inside, startTmux, until } from "./support/multiplexers.ts";
import { createWorld, goalOf, never, RELOAD_COMMAND, type World } from "./support/world.ts";

const ASKING_GUARD = `export default (pi) => pi.on("tool_call", async ({ input }, ctx) =>
  input.path === "risky.txt" && !(await ctx.ui.confirm("Read the risky file?", "")) ? { block: true } : undefined);`;

let world: World;
let server: Awaited<ReturnType<typeof startTmux>>;
let pane: LaneResult;

const followUp = (goal: string) => world.delegate({ id: pane.id, continueFrom: pane.handle, goal });
const paneIds = async () => (await server.tmux("list-panes", "-a", "-F", "#{pane_id}")).split("\n");
const target = async () => ["-t", String((await paneIds()).find((id) => id !== server.env.TMUX_PANE))];
const press = async (...keys: string[]) => server.tmux("send-keys", ...(await target()), ...keys);
const screen = async () => server.tmux("capture-pane", "-p", ...(await target()));
const stateOf = async () => new RegExp(`\\(${pane.handle}\\): ([^;]+);`).exec(await dede(world, "list"))?.[1];

async function type(text: string) {
  await press("-l", text);
  await until(async () => (await screen()).includes(text));
}

/** Starts a turn that has used one tool, and now waits for the model. */
async function stall(goal: string) {
  const answer = gate(`Late answer to: ${goal}`);
  world.child = byGoal({ [goal]: [use("bash", { command: "ls" }, "Looking."), answer.step] });
  await followUp(goal);
  await answer.reached;
  return answer;
}

beforeAll(async () => {
  server = await startTmux();
  const installed = { "guard.ts": ASKING_GUARD, "reload.ts": RELOAD_COMMAND };
  const files = { "risky.txt": "harmless" };
  world = await createWorld({ env: inside(server), config: ISOLATED, installed, files });
  [pane] = (await world.delegate({ id: "expert", profile: "worker", goal: "first" }, { runtime: "pane" })).results;
  await resultFor(world, "first");
});
beforeEach(() => {
  world.child = byGoal({});
});
afterAll(() => world.close().finally(server.stop));

describe("a person at a pane", () => {
  test("sees it open beside them and answer, and keeps the focus", async () => {
    expect(pane).toMatchObject({ status: "running", attachCommand: expect.stringMatching(/^tmux -S .* attach -t %/) });
    expect(pane.timeoutSeconds).toBeUndefined();
    expect(await resultFor(world, "first")).toMatchObject({ status: "succeeded", continuationHandle: pane.handle });
    await until(async () => (await screen()).includes("Answer to: first"));
    expect(await server.tmux("display-message", "-p", "-t", "main", "#{pane_id}")).toBe(server.env.TMUX_PANE);
    expect(wakeUps(world)).toBe(1);
    expect(world.childRequests()[0].system).toContain("a person may be watching and may write to you");
    expect(world.childRequests()[0].system).not.toContain("no one will answer");

    const folder = join(await sessionFolder(world), pane.handle);
    expect(statSync(folder).mode & 0o777).toBe(0o700);
    expect(existsSync(join(folder, "launch.json"))).toBe(false);
    const { turnId } = JSON.parse(readFileSync(join(folder, "events.ndjson"), "utf8").split("\n")[0]);
    expect(readFileSync(pane.sessionFile, "utf8")).toMatch(new RegExp(`"id":"${turnId}".*"role":"user"`));
  });

  test("keeps a draft through a follow-up, and their question and its answer reach the master without waking it", async () => {
    await type("half a thought");
    await followUp("second");
    expect(await resultFor(world, "second")).toMatchObject({ finalText: "Answer to: second", continuationIndex: 1 });
    const woken = wakeUps(world);
    await type(", finished");
    await press("Enter");
    const theirs = await resultFor(world, "half a thought, finished");
    expect(theirs).toMatchObject({ status: "succeeded", askedByPerson: true, notes: [] });
    expect(wakeUps(world)).toBe(woken);
    await world.turn({ text: "Hello." });
    expect(JSON.stringify(world.masterRequests().at(-1).messages)).toMatch(
      /a person asked it: half a thought, finished.*> Answer to: half a thought, finished/,
    );
  });

  test("writes into the master's turn, and the master is told what they wrote", async () => {
    const answer = await stall("joined");
    await type("and why?");
    await press("Enter");
    await until(async () => (await screen()).includes("Steering"));
    answer.open();
    expect(await resultFor(world, "joined")).toMatchObject({
      finalText: "Late answer to: joined\n\nAnswer to: and why?",
      notes: ['A person also wrote to it: "and why?".'],
    });
  });

  test("presses Ctrl+Z, and it goes on working and taking keys", async () => {
    const answer = await stall("suspended");
    await press("C-z");
    answer.open();
    expect(await resultFor(world, "suspended")).toMatchObject({ status: "succeeded" });
    await until(async () => (await screen()).includes("Late answer to: suspended"));
    await type("still there?");
    await press("Enter");
    expect(await resultFor(world, "still there?")).toMatchObject({ status: "succeeded" });
  });

  test("reloads it, and it keeps their thinking level and still takes the master's tasks", async () => {
    await press("BTab");
    await type("/reload");
    await press("Enter");
    await until(async () => (await screen()).includes("Reloaded"));
    await followUp("reloaded");
    expect(await resultFor(world, "reloaded")).toMatchObject({ status: "succeeded" });
    const [first, last] = [0, -1].map((index) => world.childRequests().at(index).body.thinking);
    expect(last).not.toEqual(first);
  });

  test("has their turn steered by the master, which reads its message once and is then woken", async () => {
    const answer = gate("Mine.");
    world.child = byGoal({ "my question": answer.step });
    await type("my question");
    await press("Enter");
    await answer.reached;
    const woken = wakeUps(world);
    await followUp("and this too");
    await until(async () => (await screen()).includes("Steering"));
    answer.open();
    expect((await resultFor(world, "my question")).finalText).toBe("Mine.\n\nAnswer to: and this too");
    expect(world.childRequests().filter((request) => goalOf(request) === "and this too")).toHaveLength(1);
    expect(wakeUps(world)).toBe(woken + 1);
  });

  test("presses Esc, which does not wake the master, and it hears that its message went unread", async () => {
    await stall("escaped");
    await followUp("never read");
    await until(async () => (await screen()).includes("Steering"));
    const woken = wakeUps(world);
    await press("Escape");
    const result = await resultFor(world, "escaped");
    expect(result).toMatchObject({
      status: "cancelled",
      notes: [],
      errorMessage: expect.stringContaining("1 message to it went unread"),
    });
    expect(wakeUps(world)).toBe(woken);
    // Pi has put the message in the editor.
    await press("C-c");
    await until(async () => !(await screen()).includes("never read"));
  });

  test("is shown to be needed while a dialog is open, and can answer it", async () => {
    world.child = byGoal({ ask: [use("read", { path: "risky.txt" }), ({ toolResults }) => toolResults[0].text] });
    await followUp("ask");
    await until(async () => (await stateOf()) === "needs input");
    expect((await world.call("dede_agents", { action: "list" })).text).toContain("asks: Read the risky file?");
    await press("Enter");
    expect(await resultFor(world, "ask")).toMatchObject({ finalText: "harmless", declinedDialogs: [] });
    expect(await stateOf()).toBe("idle");
  });

  test("cannot take it to another conversation", async () => {
    await type("/new");
    await press("Enter");
    await expect.poll(screen, { timeout: 10_000 }).toContain("This pane belongs to one conversation");
  });
});

test("a follow-up that is sent as a turn ends is read once", async () => {
  for (const round of [1, 2, 3, 4]) {
    const answer = await stall(`ending ${round}`);
    // The two race, and take turns to start first.
    if (round % 2) answer.open();
    await dede(world, `send expert racing ${round}`);
    answer.open();
    await until(async () => JSON.stringify(await delivered(world)).includes(`Answer to: racing ${round}`));
    await resultFor(world, `ending ${round}`);
    expect(readFileSync(pane.sessionFile, "utf8").split(`Your goal:\\nracing ${round}`)).toHaveLength(2);
  }
});

describe("a writing pane", () => {
  const writer = (goal: string) => world.delegate({ id: "rival", profile: "worker", goal }, { runtime: "in-process" });

  test("holds the writer lease during a turn, also for a master that returns, and not while idle", async () => {
    const answer = await stall("write");
    await comeBack(world, "kill");
    expect((await writer("too soon")).text).toContain(`pane "expert" (${pane.handle}) holds the writer lease`);
    answer.open();
    expect(await resultFor(world, "write")).toMatchObject({ status: "succeeded", toolCalls: 1 });
    expect((await writer("in time")).status).toBe("succeeded");
  });

  test("queues for the lease, also in a turn that a person starts", async () => {
    const answer = gate();
    world.child = byGoal({ hold: answer.step });
    await world.delegate({ id: "rival", profile: "worker", goal: "hold" }, { runtime: "in-process", background: true });
    await answer.reached;
    await type("my edit");
    await press("Enter");
    await until(async () => /now: waiting for the writer lease.*"rival"/.test(await dede(world, "list")));
    await until(async () => (await screen()).includes("Waiting for the writer lease"));
    expect(world.childRequests().map(goalOf)).not.toContain("my edit");
    answer.open();
    expect(await resultFor(world, "my edit")).toMatchObject({ status: "succeeded" });
    await resultFor(world, "hold");
  });
});

describe("a pane outlives", () => {
  test("a reload of its master", async () => {
    const answer = await stall("reload");
    await world.pi.prompt("/reload-now");
    answer.open();
    expect(await resultFor(world, "reload")).toMatchObject({ finalText: "Late answer to: reload" });
  });

  test("its master's quitting; another session only hears of it, and the answer waits for its own", async () => {
    const answer = await stall("quit");
    const { sessionId } = await world.pi.state();
    const journal = join(await sessionFolder(world), pane.handle, "events.ndjson");
    const completions = () => readFileSync(journal, "utf8").split('"type":"completion"').length;
    const [before, woken] = [completions(), wakeUps(world)];
    await comeBack(world, "quit", async () => {
      await world.start();
      answer.open();
      await until(() => completions() > before);
      expect(world.pi.notices).toEqual([`Live panes of other sessions: expert (pi --session ${sessionId})`]);
      expect(await dede(world, "list")).toBe("There are no children.");
      expect(await delivered(world)).toEqual([]);
      await world.pi.stop();
    });
    expect(await resultFor(world, "quit")).toMatchObject({ status: "succeeded", continuationHandle: pane.handle });
    expect(wakeUps(world)).toBe(woken);
    await expectExactCost(world);
  });

  test("a second master on its session, which is told where the results go", async () => {
    const first = world.pi;
    const second = await world.start({ args: ["-c"] });
    expect(second.notices.join()).toContain(`another Pi (process ${first.pid}) has this session open`);
    const refused = await world.delegate({ id: "other", goal: "other" }, { runtime: "pane" });
    expect(refused.text).toMatch(/^No pane was opened: another Pi/);
    await second.stop();
    world.pi = first;
    await followUp("still mine");
    expect(await resultFor(world, "still mine")).toMatchObject({ status: "succeeded" });
  });
});

describe("a pane that goes", () => {
  test("because a person closes it mid-turn reports that, with the facts so far", async () => {
    await stall("closed");
    await server.tmux("kill-pane", ...(await target()));
    const result = await resultFor(world, "closed");
    expect(result).toMatchObject({ toolCalls: 1, errorMessage: expect.stringMatching(/closed|Interrupted/) });
    await until(async () => (await stateOf()) === "closed");
    expect(await dede(world, "focus expert")).toBe("The pane of expert is closed. A follow-up reopens it.");
  });

  test("is reopened with its conversation, and a kill of its Pi is reported and frees the lease", async () => {
    await dede(world, "stop expert");
    await stall("killed");
    expect(JSON.stringify(world.childRequests().at(-1).messages)).toContain("Answer to: first");
    const processes = join(await sessionFolder(world), pane.handle, "processes.json");
    expect(await dede(world, "read expert")).toContain("> Looking.");
    process.kill(JSON.parse(readFileSync(processes, "utf8"))[1].pid, "SIGKILL");
    const result = await resultFor(world, "killed");
    expect(result).toMatchObject({ status: "failed", toolCalls: 1, finalText: "Looking.", lastCommand: "ls" });
    expect(result.errorMessage).toContain("The pane's Pi was killed by SIGKILL");
    expect(result.usage.totalTokens).toBeGreaterThan(0);
    await until(async () => (await paneIds()).length === 1);
    const rival = await world.delegate({ id: "rival", profile: "worker", goal: "after" }, { runtime: "in-process" });
    expect(rival.status).toBe("succeeded");
  });

  test("with /new is closed, and its result is kept for the session that the person is shown", async () => {
    await stall("left");
    const { sessionId, sessionFile } = await world.pi.state();
    await world.pi.send({ type: "new_session" });
    expect(world.pi.notices.join()).toContain(`their results are kept. To get back: pi --session ${sessionId}`);
    await until(async () => (await paneIds()).length === 1);
    expect(await delivered(world)).toEqual([]);
    await world.pi.send({ type: "switch_session", sessionPath: sessionFile });
    expect(await resultFor(world, "left")).toMatchObject({ status: "cancelled", toolCalls: 1 });
  });

  test("because it is stopped while it starts was cancelled, and has not failed", async () => {
    await dede(world, "stop expert");
    world.child = () => never;
    await dede(world, "send expert too early");
    await dede(world, "stop expert");
    expect(await resultFor(world, "too early")).toMatchObject({ status: "cancelled" });
  });

  test("before it has started reports why, once", async () => {
    await dede(world, "stop expert");
    const broken = world.sandbox.write(
      join(world.sandbox.agentDir, "extensions", "broken.ts"),
      'throw "Out of order";',
    );
    await followUp("unread");
    const { status, errorMessage } = await resultFor(world, "unread");
    rmSync(broken);
    expect(status).toBe("failed");
    expect(errorMessage).toMatch(/exited with code 1.*Out of order.*1 message to it went unread/);
  });

  test("is not reopened without its session file", async () => {
    await dede(world, "stop expert");
    renameSync(pane.sessionFile, `${pane.sessionFile}.away`);
    const refused = await followUp("lost");
    renameSync(`${pane.sessionFile}.away`, pane.sessionFile);
    expect(refused.text).toContain(`its session file ${pane.sessionFile} cannot be opened`);
    expect(await stateOf()).toBe("closed");
  });
});
