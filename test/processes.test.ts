import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { noProcVariables } from "../scripts/harness/process-table.ts";
import { forgetEndedGroups, Lifeline, shellPrefix } from "../src/processes/lifeline.ts";
import { livenessOf, NO_PROC_VARIABLE, stampOf } from "../src/processes/liveness.js";
import { acquireLock, type Lock, lockHolder, tryLock } from "../src/processes/lock.ts";
import { piLocks } from "../src/processes/pi-locks.ts";
import { endProcessTree } from "../src/processes/process-tree.ts";
import { findProgram } from "../src/processes/programs.ts";

type Stamp = ReturnType<typeof stampOf>;

Object.assign(process.env, noProcVariables());
const hasProc = process.platform === "linux" && !process.env[NO_PROC_VARIABLE];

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

describe("liveness", () => {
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

describe("a lock", () => {
  it("excludes a second taker in the same process, and a repeated release frees nothing", () => {
    const folder = join(scratch(), "lock");
    expect([lockHolder(folder), fs.existsSync(folder)]).toEqual([undefined, false]);
    const first = tryLock(folder, { name: "first" }) as Lock;
    expect(fs.statSync(folder).mode & 0o777).toBe(0o700);
    expect(tryLock(folder, { name: "second" })).toEqual({ heldBy: "first" });
    first.release();
    tryLock(folder, { name: "second" });
    first.release();
    expect(lockHolder(folder)?.name).toBe("second");
  });

  it("passes to a waiter when its holder is killed", async () => {
    const folder = scratch();
    const script = `require(require("url").fileURLToPath(${moduleUrl("lock.ts")})).tryLock(process.argv[1], { name: "pane" })`;
    const holder = node(`${script}; console.log("held"); process.stdin.resume()`, folder);
    await output(holder);
    const waiting = acquireLock(folder, { name: "waiter" }, new AbortController().signal);
    expect(lockHolder(folder)?.name).toBe("pane");
    holder.kill("SIGKILL");
    (await waiting).release();
    expect(fs.readdirSync(folder)).toEqual([]);
  });

  it("leaves no claim when the wait is aborted", async () => {
    const folder = scratch();
    const held = tryLock(folder, { name: "holder" }) as Lock;
    const controller = new AbortController();
    const waiting = acquireLock(folder, { name: "waiter" }, controller.signal);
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
        const lock = await acquireLock(folder, { name: "racer" }, new AbortController().signal);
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

describe("a lifeline", () => {
  function lifelineFor(childPid = 0): Lifeline {
    vi.stubEnv("TMPDIR", scratch());
    const lifeline = new Lifeline().start(childPid);
    vi.unstubAllEnvs();
    onTestFinished(() => lifeline.cut());
    return lifeline;
  }
  const command = ({ folder }: { folder: string }, line: string) =>
    printedProcess(start("bash", "-c", shellPrefix(folder) + line));

  /** A process with a lifeline, which it holds until it is killed or its input ends. */
  async function startOwner(use: string, ...args: string[]) {
    const script = `import(${moduleUrl("lifeline.ts")}).then(({ Lifeline }) => {
      const lifeline = new Lifeline(); ${use}; console.log(lifeline.folder); process.stdin.resume();
    })`;
    const owner = node(script, ...args);
    return { owner, folder: await output(owner) };
  }

  it("when cut, ends its own leftover commands, but spares the child's pid", async () => {
    const samePid = shell("exec sleep 100");
    const lifeline = lifelineFor(samePid.stamp.pid);
    const withoutEnvironment = await command(lifeline, "env -i sleep 100 & echo $!");
    const inOwnGroup = await command(lifeline, "set -m; sleep 100 & echo $!");
    const otherLane = await command({ folder: scratch() }, "sleep 100 & echo $!");
    await Promise.all([lifeline.cut(), lifeline.cut()]);
    expect(fs.existsSync(lifeline.folder)).toBe(false);
    await Promise.all([withoutEnvironment, inOwnGroup].map(ends));
    expect([samePid.stamp, otherLane].map(livenessOf)).toEqual(["alive", "alive"]);
  });

  it("ends a daemon that has left its session and has no environment to show, but only where there is /proc", async () => {
    const lifeline = lifelineFor();
    const daemonize = `const daemon = child_process.spawn("/bin/sleep", ["100"], { detached: true, env: {}, stdio: "ignore" });
      daemon.unref(); console.log(String(daemon.pid))`;
    const daemon = await command(lifeline, `'${process.execPath}' -e '${daemonize}'`);
    await lifeline.cut();
    await eventually(() => livenessOf(daemon)).toBe(hasProc ? "dead" : "alive");
  });

  it("ends the commands when its latest time is up, and not when that has been withdrawn", async () => {
    const [withdrawn, kept] = [lifelineFor(), lifelineFor()];
    const [spared, ended] = await Promise.all([withdrawn, kept].map((each) => command(each, "sleep 100 & echo $!")));
    withdrawn.arm(1000);
    withdrawn.arm(undefined);
    kept.arm(600_000);
    kept.arm(2000);
    await ends(ended);
    expect([kept.hasFired(), withdrawn.hasFired(), livenessOf(spared)]).toEqual([true, false, "alive"]);
  });

  it("when its owner is killed, ends a stuck child and its command and backdates the session", async () => {
    const session = join(scratch(), "session.jsonl");
    fs.writeFileSync(session, "");
    const child = shell("exec sleep 100");
    const use = `lifeline.start(${child.pid}).backdateAtEnd(process.argv[1], 1e6)`;
    const { owner, folder } = await startOwner(use, session);
    const running = await command({ folder }, "echo $$; exec sleep 100");
    owner.kill("SIGKILL");
    await eventually(() => fs.existsSync(folder)).toBe(false);
    await Promise.all([child.stamp, running].map(ends));
    expect(fs.statSync(session).mtimeMs).toBe(1_000_000);
  });

  it("when its owner is killed, lets a child finish what it does under one of Pi's locks", async () => {
    const lock = scratch();
    const child = start("sh", "-c", 'read go; sleep 4; rmdir "$0"; exec sleep 100', lock);
    const { owner } = await startOwner(`lifeline.start(${child.pid}, ["/nowhere", process.argv[1]])`, lock);
    owner.kill("SIGKILL");
    child.stdin?.end();
    await ends(child.stamp);
    expect(fs.existsSync(lock)).toBe(false);
  });

  it("does not keep its owner alive", async () => {
    const { owner, folder } = await startOwner("lifeline.start()");
    owner.stdin?.end();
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

describe("ending a process tree", () => {
  it.each([
    { wasUsed: true, script: "read line; exit 7", exitCode: 7, signalCode: null },
    { wasUsed: false, script: "exec sleep 100", exitCode: null, signalCode: "SIGKILL" },
  ])("ends its group too: $script", async ({ wasUsed, script, ...exit }) => {
    const child = shell(`sleep 100 & echo $!; ${script}`);
    const pipeHolder = await printedProcess(child);
    await endProcessTree(child, wasUsed);
    expect(child).toMatchObject({ ...exit, stdout: { destroyed: true } });
    await ends(pipeHolder);
  });

  it.each(["models-store.json", "elsewhere"])("waits for a starting Pi to give up its lock on %s", async (name) => {
    const agentDir = fs.realpathSync(scratch());
    fs.writeFileSync(join(agentDir, "elsewhere"), "{}");
    fs.symlinkSync("elsewhere", join(agentDir, "auth.json"));
    const lock = join(agentDir, `${name}.lock`);
    const child = start("sh", "-c", 'mkdir "$0"; echo held; read end; sleep 0.1; rmdir "$0"; exec sleep 100', lock);
    await output(child);
    await endProcessTree(child, false, piLocks(agentDir, agentDir));
    expect([child.signalCode, fs.existsSync(lock)]).toEqual(["SIGKILL", false]);
  });

  it("reaches a wedged child's detached command", async () => {
    const child = node(`setInterval(() => {}, 1000);
      console.log(String(child_process.spawn("sleep", ["100"], { detached: true }).pid))`);
    const command = await printedProcess(child);
    await endProcessTree(child, true, []);
    expect(child.signalCode).toBe("SIGKILL");
    await ends(command);
  });

  it("ends a wedged child on a machine without ps", async () => {
    const child = shell("echo ready; exec sleep 100");
    await output(child);
    vi.stubEnv("PATH", scratch());
    onTestFinished(() => void vi.unstubAllEnvs());
    expect(findProgram("ps")).toBeUndefined();
    await endProcessTree(child, true, []);
    expect(child.signalCode).toBe("SIGKILL");
  });

  it("accepts a child that never started", async () => {
    const child = spawn(join(scratch(), "missing"));
    await once(child, "error");
    await expect(endProcessTree(child, true)).resolves.toBeUndefined();
  });
});
