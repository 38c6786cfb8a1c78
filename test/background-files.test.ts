import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { stampOf } from "../src/processes/liveness.js";
import { comeBack, dede, delivered, resultFor, sessionFolder, wakeUps } from "./support/deliveries.ts";
import { startWorld, type World } from "./support/world.ts";

/** Written by the first release. Later ones must open it, so add new samples beside it and never change it. */
const SAMPLE = join(import.meta.dirname, "fixtures/formats/session");
const SESSION = "01a2e083-23b0-7762-bedd-461b09c71209";
const HANDLE = "dede_lnp66ly5ep";

let world: World;
let folder: string;

const goals = async () => (await delivered(world)).map(({ goal }) => goal);

/** A pane with no turns, as the sample's, whose process is `stamp`. */
function addPane(session: string, handle: string, stamp: object) {
  cpSync(join(SAMPLE, HANDLE, "pane.json"), join(session, handle, "pane.json"));
  writeFileSync(join(session, handle, "processes.json"), JSON.stringify([stamp, stamp]));
  return join(session, handle);
}

function bystander() {
  const child = spawn(process.execPath, ["-e", "process.stdin.pipe(process.stdout)"]);
  onTestFinished(() => void child.kill());
  return child;
}

beforeEach(async () => {
  // Without a multiplexer, a pane that should have been refused cannot open.
  world = await startWorld({ args: ["--session-id", SESSION], env: { PATH: "/nowhere" } });
  await world.turn({ text: "Hello." });
  folder = await sessionFolder(world);
});

test("a master opens the stored samples, and delivers what they still owe", async () => {
  await comeBack(world, "quit", () => {
    cpSync(SAMPLE, folder, { recursive: true });
    // However old they are.
    for (const path of [HANDLE, `${HANDLE}/events.ndjson`, "state.json"]) utimesSync(join(folder, path), 0, 0);
  });
  await resultFor(world, "The fourth task.");
  expect(await delivered(world)).toMatchObject([
    { status: "succeeded", finalText: "The second answer.", continuationHandle: HANDLE },
    { status: "succeeded", finalText: "The third answer." },
    { status: "failed", errorMessage: expect.stringContaining("exited with code 0. 1 message to it went unread") },
  ]);
  expect(JSON.stringify(await world.pi.entries())).toContain("Workflow flow_k3v9x2m7qa was interrupted");
  expect(world.pi.notices).toEqual([]);
  expect(wakeUps(world)).toBe(0);
  expect(await dede(world, "list")).toMatch(
    /^docs .*: closed; pane, 4 finished turns.*\n {2}duty: Owns the documentation$/,
  );
  const { results } = await world.call("dede_agents", { action: "read", handle: HANDLE, turn: "06d74056" });
  expect(results).toMatchObject([{ finalText: "The first answer.", filesTouched: ["notes.md"] }]);
});

test("state files that are torn, NUL-filled or newer are kept and reported, and the journals stand in", async () => {
  const damaged = { "state.json": '{"version":1,"chil', "state-2.json": "\0\0\0\0", "state-3.json": '{"version":2}' };
  await comeBack(world, "quit", () => cpSync(SAMPLE, folder, { recursive: true }));
  await resultFor(world, "The fourth task.");
  const before = await goals();
  await comeBack(world, "quit", () => {
    for (const [name, text] of Object.entries(damaged)) writeFileSync(join(folder, name), text);
    appendFileSync(join(folder, HANDLE, "events.ndjson"), 'noise\n\0\0\0\n{"version":2,"eventId":"torn');
  });
  // The first turn's receipt was only in the sample's state, since this session never had it.
  await resultFor(world, "The first task.");
  expect(await goals()).toEqual([...before, "The first task."]);
  for (const [name, text] of Object.entries(damaged)) {
    expect(readFileSync(join(folder, name), "utf8")).toBe(text);
    expect(world.pi.notices.join()).toContain(`${name} is damaged or from a newer pi-dede`);
  }
  expect(world.pi.notices.join()).toContain("Stepped over 2 bad lines");
  await world.delegate({ id: "fresh", goal: "new work" }, { runtime: "in-process", background: true });
  expect(await resultFor(world, "new work")).toMatchObject({ status: "succeeded" });
});

test("a ninth pane is refused, and a pid that is reused or cannot be identified is never signalled", async () => {
  const [live, stranger] = [bystander(), bystander()];
  await comeBack(world, "quit", () => {
    for (let n = 0; n < 7; n++) addPane(folder, `dede_livepane0${n}`, stampOf(live.pid));
    const unprobed = addPane(folder, "dede_unprobed00", { pid: stranger.pid, started: "" });
    // A fresh file would prove that its launcher lives.
    utimesSync(join(unprobed, "processes.json"), 0, 0);
    addPane(folder, "dede_reusedpid0", { pid: stranger.pid, started: "an-earlier-process" });
  });
  const ninth = () => world.delegate({ id: "ninth", goal: "one more" }, { runtime: "pane" });
  expect((await ninth()).text).toContain("At most 8 panes can be open. Continue or stop one of: dede_livepane00, ");
  expect(await dede(world, "list")).toMatch(/reusedpid0\): closed[\s\S]*unprobed00\): unknown/);
  expect(await dede(world, "stop docs")).toContain("Several children are called docs. Give a handle");

  await dede(world, "stop dede_reusedpid0");
  expect(await dede(world, "stop dede_unprobed00")).toContain("cannot be identified");
  stranger.stdin.write("still here");
  expect(String(await once(stranger.stdout, "data"))).toBe("still here");
  const ended = once(live, "exit");
  await dede(world, "stop dede_livepane00");
  expect(await ended).toEqual([null, "SIGTERM"]);
  await dede(world, "list");
  expect((await ninth()).text).toContain("Install tmux or Zellij");
});

test("after 30 unused days a stored conversation goes, unless a pane lives, and records and answers stay", async () => {
  const gone = { pid: process.pid, started: "an-earlier-process" };
  const sessions = { old: [31, gone], young: [29, gone], live: [31, stampOf(bystander().pid)] } as const;
  const at = (id: string, name = "") => join(folder, "..", id, name);
  await comeBack(world, "quit", () => {
    for (const [id, [days, stamp]] of Object.entries(sessions)) {
      const paths = [addPane(at(id), HANDLE, stamp), world.sandbox.write(at(id, "prefixes.ndjson"), "{}\n")];
      for (const path of paths) utimesSync(path, new Date(), new Date(Date.now() - days * 86_400_000));
    }
  });
  // Folders are tidied in the order of their names, which leaves "young" to a later look.
  await expect.poll(() => readdirSync(at("old"))).toEqual([HANDLE]);
  await comeBack(world, "quit");
  for (const id of ["young", "live"]) expect(readdirSync(at(id))).toEqual([HANDLE, "prefixes.ndjson"]);
});
