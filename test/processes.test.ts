import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { forgetEndedGroups, shellPrefix, startLifeline } from "../src/processes/lifeline.ts";
import { livenessOf, stampOf } from "../src/processes/liveness.js";
import { acquireLock, type Lock, lockHolder, tryLock } from "../src/processes/lock.ts";
import { endProcessTree } from "../src/processes/process-tree.ts";
import { canFindProgram } from "../src/processes/programs.ts";

type Stamp = ReturnType<typeof stampOf>;

const posix = describe.skipIf(process.platform === "win32");
const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 20_000, interval: 20 });
const ends = (stamp: Stamp): Promise<void> => eventually(() => livenessOf(stamp)).toBe("dead");
const moduleUrl = (name: string): string => JSON.stringify(new URL(`../src/processes/${name}`, import.meta.url));

function scratch(): string {
  const folder = fs.mkdtempSync(join(tmpdir(), "dede it's $(odd) *-"));
  onTestFinished(() => fs.rmSync(folder, { recursive: true, force: true }));
  return folder;
}

function tracked(pid: number | undefined): Stamp {
  const stamp = stampOf(Number(pid));
  onTestFinished(() => void (livenessOf(stamp) === "alive" && process.kill(stamp.pid, "SIGKILL")));
  return stamp;
}

function start(program: string, ...args: string[]): ChildProcess & { stamp: Stamp } {
  const child = spawn(program, args, { detached: true });
  return Object.assign(child, { stamp: tracked(child.pid) });
}

const shell = (script: string) => start("sh", "-c", script);
const node = (script: string, ...args: string[]) => start(process.execPath, "-e", script, ...args);
const output = async (child: ChildProcess): Promise<string> => `${await once(child.stdout as Readable, "data")}`.trim();
const printedProcess = async (child: ChildProcess): Promise<Stamp> => tracked(Number(await output(child)));

posix("liveness", () => {
  it("tells a live process from an ended one and from a reused pid", async () => {
    const child = shell("read line");
    expect(livenessOf(child.stamp)).toBe("alive");
    expect(livenessOf({ ...child.stamp, started: "earlier" })).toBe("dead");
    expect(livenessOf({ ...child.stamp, started: "" })).toBe("unknown");
    child.kill();
    await once(child, "exit");
    expect(livenessOf(child.stamp)).toBe("dead");
  });

  it("counts a zombie as dead", async () => {
    const parent = shell("sleep 100 & echo $!; exec sleep 100");
    const zombie = await printedProcess(parent);
    process.kill(zombie.pid, "SIGKILL");
    await ends(zombie);
  });
});

posix("a lock", () => {
  it("excludes a second taker in the same process, and a repeated release frees nothing", () => {
    const folder = join(scratch(), "lock");
    expect([lockHolder(folder), fs.existsSync(folder)]).toEqual([undefined, false]);
    const first = tryLock(folder, "first") as Lock;
    expect(fs.statSync(folder).mode & 0o777).toBe(0o700);
    expect(tryLock(folder, "second")).toEqual({ heldBy: "first" });
    first.release();
    tryLock(folder, "second");
    first.release();
    expect(lockHolder(folder)).toBe("second");
  });

  it("passes to a waiter when its holder is killed", async () => {
    const folder = scratch();
    const script = `require(require("url").fileURLToPath(${moduleUrl("lock.ts")})).tryLock(process.argv[1], "pane")`;
    const holder = node(`${script}; console.log("held"); process.stdin.resume()`, folder);
    await output(holder);
    const waiting = acquireLock(folder, "waiter", new AbortController().signal);
    expect(lockHolder(folder)).toBe("pane");
    holder.kill("SIGKILL");
    (await waiting).release();
    expect(fs.readdirSync(folder)).toEqual([]);
  });

  it("leaves no claim when the wait is aborted", async () => {
    const folder = scratch();
    const held = tryLock(folder, "holder") as Lock;
    const controller = new AbortController();
    const waiting = acquireLock(folder, "waiter", controller.signal);
    controller.abort(new Error("stopped"));
    held.release();
    await expect(waiting).rejects.toThrow("stopped");
    expect(lockHolder(folder)).toBeUndefined();
  });

  it("has one holder at a time among racing processes, which then exit by themselves", async () => {
    const folder = scratch();
    const counter = join(folder, "counter");
    fs.writeFileSync(counter, "0");
    const script = `import(${moduleUrl("lock.ts")}).then(async ({ acquireLock }) => {
      const [, folder, counter] = process.argv;
      console.log("ready");
      await events.once(process.stdin.resume(), "end");
      for (let round = 0; round < 50; round++) {
        const lock = await acquireLock(folder, "racer", new AbortController().signal);
        await fs.promises.writeFile(counter, String(Number(await fs.promises.readFile(counter)) + 1));
        lock.release();
      }
    })`;
    const racers = [1, 2, 3, 4].map(() => node(script, join(folder, "lock"), counter));
    await Promise.all(racers.map(output));
    for (const racer of racers) racer.stdin?.end();
    await Promise.all(racers.map((racer) => once(racer, "exit")));
    expect(fs.readFileSync(counter, "utf8")).toBe("200");
  });
});

posix("a lifeline", () => {
  function sessionMarked(folder: string, marker: string): string {
    const session = join(scratch(), "session.jsonl");
    fs.writeFileSync(session, "");
    fs.writeFileSync(join(folder, marker), session);
    fs.utimesSync(join(folder, marker), 1000, 1000);
    return session;
  }

  it("when cut, ends leftover commands and removes an unused session, but spares the child's pid", async () => {
    const [folder, otherFolder] = [scratch(), scratch()];
    const session = sessionMarked(folder, "unused-session");
    const samePid = shell("exec sleep 100");
    const lifeline = startLifeline(folder, samePid.stamp.pid);
    const leftover = await printedProcess(shell(`${shellPrefix(folder)}env -i sleep 100 & echo $!`));
    const otherLane = await printedProcess(shell(`${shellPrefix(otherFolder)}sleep 100 & echo $!`));
    await Promise.all([lifeline.cut(), lifeline.cut()]);
    expect([folder, session].filter(fs.existsSync)).toEqual([]);
    await ends(leftover);
    expect([samePid.stamp, otherLane].map(livenessOf)).toEqual(["alive", "alive"]);
  });

  it.runIf(process.platform === "linux")("ends a command that left its process group", async () => {
    const folder = scratch();
    const lifeline = startLifeline(folder, 0);
    const daemon = await printedProcess(shell(`${shellPrefix(folder)}setsid sh -c 'echo $$; exec sleep 100' &`));
    await lifeline.cut();
    await ends(daemon);
  });

  it("when its owner is killed, ends a stuck child and its command and backdates the session", async () => {
    const folder = scratch();
    const session = sessionMarked(folder, "used-session");
    const child = shell("exec sleep 100");
    const command = await printedProcess(shell(`${shellPrefix(folder)}echo $$; exec sleep 100`));
    const script = `import(${moduleUrl("lifeline.ts")}).then(({ startLifeline }) => {
      startLifeline(process.argv[1], ${child.pid}); console.log("watching"); process.stdin.resume();
    })`;
    const owner = node(script, folder);
    await output(owner);
    owner.kill("SIGKILL");
    await eventually(() => fs.existsSync(folder)).toBe(false);
    await Promise.all([child.stamp, command].map(ends));
    expect(fs.statSync(session).mtimeMs).toBe(1_000_000);
  });

  it("does not keep its owner alive", async () => {
    const folder = scratch();
    const owner = node(`import(${moduleUrl("lifeline.ts")}).then((m) => m.startLifeline(process.argv[1], 0))`, folder);
    expect(await once(owner, "exit")).toEqual([0, null]);
    await eventually(() => fs.existsSync(folder)).toBe(false);
  });

  it("prefixes a command silently and on its own line, even when the folder has gone", () => {
    const folder = join(scratch(), "gone");
    const script = `${shellPrefix(folder)}echo "$? $LINENO $PI_DEDE_CHILD $PI_DEDE_FOLDER"`;
    const line = spawnSync("bash", ["-c", "echo $LINENO"], { encoding: "utf8" }).stdout.trim();
    const result = spawnSync("bash", ["-ec", script], { encoding: "utf8" });
    expect(result).toMatchObject({ stdout: `0 ${line} 1 ${folder}\n`, stderr: "" });
  });

  it("forgets only the groups that have ended", async () => {
    const folder = scratch();
    await once(shell(`${shellPrefix(folder)}true`), "exit");
    const running = await printedProcess(shell(`${shellPrefix(folder)}echo $$; exec sleep 100`));
    expect(fs.readdirSync(folder)).toHaveLength(2);
    forgetEndedGroups(folder);
    expect(fs.readdirSync(folder)).toEqual([`group-${running.pid}`]);
  });
});

posix("ending a process tree", () => {
  it.each([
    ["politely", "read line; exit 7", 7, null],
    ["politely", "exec sleep 100", null, "SIGTERM"],
    ["outright", "read line; exit 7", null, "SIGKILL"],
  ] as const)("%s: %s", async (how, script, exitCode, signalCode) => {
    const child = shell(`sleep 100 & echo $!; ${script}`);
    const pipeHolder = await printedProcess(child);
    await endProcessTree(child, how);
    expect([child.exitCode, child.signalCode, child.stdout?.destroyed]).toEqual([exitCode, signalCode, true]);
    await ends(pipeHolder);
  });

  it.runIf(canFindProgram("ps"))("reaches a wedged child's detached command", async () => {
    const child = node(`process.on("SIGTERM", () => {}); setInterval(() => {}, 1000);
      console.log(String(child_process.spawn("sleep", ["100"], { detached: true }).pid))`);
    const command = await printedProcess(child);
    await endProcessTree(child, "politely");
    expect(child.signalCode).toBe("SIGKILL");
    await ends(command);
  });

  it("ends a wedged child on a machine without ps", async () => {
    const child = shell("trap '' TERM; echo ready; exec sleep 100");
    await output(child);
    expect(canFindProgram("sh")).toBe(true);
    vi.stubEnv("PATH", scratch());
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(canFindProgram("ps")).toBe(false);
    await endProcessTree(child, "politely");
    expect(child.signalCode).toBe("SIGKILL");
  });

  it("accepts a child that never started", async () => {
    const child = spawn(join(scratch(), "missing"));
    await once(child, "error");
    await expect(endProcessTree(child, "politely")).resolves.toBeUndefined();
  });
});
