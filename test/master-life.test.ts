import { chmodSync, cpSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { extensionEntry } from "../scripts/harness/pi.ts";
import { byGoal, gate, use } from "./support/children.ts";
import { expectNothingLeft, goalOf, RELOAD_COMMAND, startWorld, toolResultsIn, type World } from "./support/world.ts";

/** With job control on, the second has a process group of its own. */
const leavesTwo = use("bash", { command: "sleep 601 >/dev/null 2>&1 & set -m; sleep 602 >/dev/null 2>&1 &" });
const busyWorker = [
  use("write", { path: "b.txt", content: "b" }),
  leavesTwo,
  use("bash", { command: "sleep 603" }, "Testing."),
];

/** A worker in the middle of a command, with two more left behind and a lane in the queue. */
async function startBusy(runtime: string, background = false) {
  const world = await startWorld({
    config: { maxConcurrent: 1 },
    installed: { "reload.ts": RELOAD_COMMAND },
    child: byGoal({ work: busyWorker }),
  });
  const { sessionId } = await world.pi.state();
  const calls = ["work", "queued"].map((goal) => ({
    name: "dede_delegate",
    args: { runtime, background, objective: "Test", agents: [{ profile: "worker", goal }] },
  }));
  world.turn({ calls }).catch(() => {});
  const commands = () => world.strays().filter(({ command }) => /^sleep 60\d$/.test(command));
  await expect.poll(commands, { timeout: 60_000 }).toHaveLength(3);
  return { world, sessionId };
}

async function forkSession({ pi }: World) {
  const { messages } = await pi.send({ type: "get_fork_messages" });
  await pi.send({ type: "fork", entryId: messages[0].entryId });
}

const ends: [string, string, (world: World) => Promise<unknown>][] = [
  ["/reload", "process", ({ pi }) => pi.prompt("/reload-now")],
  ["/new", "process", ({ pi }) => pi.send({ type: "new_session" })],
  ["/fork", "in-process", forkSession],
  ["quitting", "process", ({ pi }) => pi.stop()],
  ["quitting", "in-process", ({ pi }) => pi.stop()],
];

test.each(ends)("%s ends a %s child's commands, and its queue never starts", async (name, runtime, end) => {
  // Pi refuses to reload during a call, so only a background lane can meet that.
  const { world } = await startBusy(runtime, name === "/reload");
  await end(world);
  await expectNothingLeft(world);
  expect(world.childRequests().map(goalOf)).not.toContain("queued");
  expect(world.pi.events.filter(({ type }) => type === "extension_error")).toEqual([]);
  expect(world.pi.stderr).toBe("");
});

test.each(["process", "in-process"])("Esc ends a %s child's commands, and says how far it got", async (runtime) => {
  const { world } = await startBusy(runtime);
  await world.pi.abort();
  const [working, queued] = toolResultsIn(world.pi.events);
  expect(working).toMatchObject({ status: "cancelled", isError: true });
  expect(working.text).toMatch(/touched: b.txt\n.*command running when it stopped: sleep 603.*> Testing/s);
  expect(working.text).not.toContain("continueFrom");
  expect(queued.results).toMatchObject([{ status: "cancelled", sessionId: "" }]);
  expect(world.strays()).toEqual([]);
  expect((await world.pi.stats()).cost).toBeCloseTo(world.model.billed.cost, 9);
});

test.each(["process", "in-process"])(
  "a killed master leaves nothing of a %s child, and pi -c finds the master",
  async (runtime) => {
    const { world, sessionId } = await startBusy(runtime);
    world.pi.kill("SIGKILL");
    await expectNothingLeft(world);
    expect((await (await world.start({ args: ["-c"] })).state()).sessionId).toBe(sessionId);
    expect((await world.delegate({ profile: "worker", goal: "next" }, { runtime })).status).toBe("succeeded");
  },
);

test("a normal finish ends what the child left in the background", async () => {
  const world = await startWorld({ child: byGoal({ work: [leavesTwo, "Done."] }) });
  for (const runtime of ["process", "in-process"]) {
    expect((await world.delegate({ profile: "worker", goal: "work" }, { runtime })).status).toBe("succeeded");
    await expectNothingLeft(world);
  }
});

test("after bad launches, cancels and crashes, the slot and the lease are free", async () => {
  const profiles = { reviewer: { additionalArgs: ["-e", "missing.ts"] } };
  const world = await startWorld({ config: { maxConcurrent: 1, profiles } });
  const writer = (more: object = {}) =>
    world.delegate({ toolPreset: "coding", contextMode: "isolated", goal: "go", ...more });
  async function interrupted(interrupt: () => unknown) {
    const held = gate();
    world.child = held.step;
    const result = writer();
    await held.reached;
    await interrupt();
    return (await result).results[0];
  }
  const killChild = () => process.kill(world.strays().find(({ command }) => command === "pi").pid, "SIGKILL");

  for (let round = 0; round < 3; round++) {
    expect((await writer({ profile: "reviewer" })).results[0].errorMessage).toMatch(/exited with code 1.*missing\.ts/);
    expect((await interrupted(() => world.pi.abort())).status).toBe("cancelled");
    expect((await interrupted(killChild)).errorMessage).toContain("killed by SIGKILL");
  }
  world.child = () => "Fine.";
  expect((await writer()).status).toBe("succeeded");
  await expectNothingLeft(world);
});

test("it works from a path with spaces, with another pi and no ps on PATH, while the auth file is locked", async () => {
  const world = await startWorld();
  const { root, agentDir, write } = world.sandbox;
  const copy = join(root, "it's a package");
  cpSync(dirname(extensionEntry), join(copy, "src"), { recursive: true });
  symlinkSync(join(extensionEntry, "../../node_modules"), join(copy, "node_modules"));
  chmodSync(write(join(root, "bin/pi"), "#!/bin/sh\nexit 9\n"), 0o755);
  const TMPDIR = join(root, "temp files");
  cpSync(world.sandbox.tmp, TMPDIR, { recursive: true });
  write("my project/a.txt", "alpha");
  await world.pi.stop();
  await world.start({
    extensions: [join(copy, "src/index.ts")],
    cwd: "my project",
    env: { PATH: join(root, "bin"), TMPDIR },
  });

  const lock = join(agentDir, "auth.json.lock");
  mkdirSync(lock);
  const result = world.delegate([..."abc"].map((goal) => ({ goal })));
  await expect
    .poll(() => world.strays().filter(({ command }) => command === "pi"), { timeout: 60_000 })
    .toHaveLength(3);
  rmSync(lock, { recursive: true, force: true });
  expect((await result).status).toBe("succeeded");
  await expectNothingLeft(world);
});
