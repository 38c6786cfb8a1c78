import { spawn } from "node:child_process";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type FullReply, type Script, startModel } from "../harness/model.ts";
import { extensionEntry, Pi, piCommand } from "../harness/pi.ts";
import { createSandbox } from "../harness/sandbox.ts";
import { bounded, eventually } from "../harness/waiting.ts";
import { afterWrites } from "./after-writes.ts";
import type { Findings } from "./findings.ts";
import { Register } from "./register.ts";

/** Every reply to a child has this usage, so a total says exactly how many replies were counted. */
export const REPLY_USAGE = { input: 1000, output: 7, cacheRead: 0, cacheWrite: 0 };
export const readNote = { calls: [{ name: "read", args: { path: "note.txt" } }] };
export const never = new Promise<never>(() => {});

/** A lane's id is unique in the run. Its goal respells it, since goals that differ only by their ids are refused. */
export const goalOf = (id: string) => id.replaceAll("-", "_");
export const laneOf = ({ lastUser }: { lastUser: string }) =>
  /Your goal:\n(\S+)$/.exec(lastUser)?.[1]?.replaceAll("_", "-");
export const answerOf = (id: string) => `Answer of ${id}.`;

export const delegateCall = (agents: object[], fields: object = {}) => ({
  name: "dede_delegate",
  args: { objective: "Soak", ...fields, agents },
});

/** A function is called when the master asks for that reply. */
type MasterReply = FullReply | Promise<FullReply> | (() => Promise<FullReply>);

/** 2048 blocks are 1 or 2 MiB, by the shell. Any user may set this limit, and a command may lift it again. */
const WITH_SIZE_LIMIT = ["/bin/sh", "-c", 'ulimit -S -f 2048 && exec "$@"', "sh"];

interface StageOptions {
  /** The master's replies cost nothing, so that a kill in the middle of one leaves the bill known. */
  isMasterFree?: boolean;
}

/** A sandbox and a scripted model, in which masters are started. `child` answers all requests but the master's. */
export async function setStage(child: Script, { isMasterFree }: StageOptions = {}) {
  const masterReplies: MasterReply[] = [];
  const model = await startModel(
    async (request) => {
      // Looking often leaves no time for a dead child's pid to be used again.
      register.alive();
      if (!/^(MASTER|Background results)/.test(request.lastUser)) return child(request);
      const next = request.lastUser.startsWith("MASTER") ? masterReplies.shift() : undefined;
      const planned = await (typeof next === "function" ? next() : next);
      return { ...(planned ?? { text: "Noted." }), ...(isMasterFree && { usage: { input: 0, output: 0 } }) };
    },
    { keepBodies: false },
  );
  // The master never fills this model's context, and Pi would also compact a long fork whose answer is cut off early.
  const sandbox = await createSandbox({
    model,
    settings: { defaultModel: "huge", compaction: { enabled: false } },
    files: { "note.txt": "A note.\n" },
  });
  const register = new Register(sandbox);
  // Panes then open in a tmux of the sandbox's own.
  sandbox.env.TMUX_TMPDIR = sandbox.root;
  // Pi has never seen this copy, so it loads its compiler at once. Loading it later would look like an 11 MiB leak.
  const probe = sandbox.write(
    join(sandbox.root, "probe.ts"),
    readFileSync(new URL("./probe.ts", import.meta.url), "utf8"),
  );
  const command = [...piCommand(), "--mode", "rpc", "-e", extensionEntry, "-e", probe];
  const savedFiles = (pattern: string) => globSync(join(sandbox.agentDir, "dede/projects/*", pattern));

  /** It does not wait for Pi, which can therefore be killed while it starts. */
  function startMaster(args: string[] = [], { limitsFileSize = false } = {}) {
    const [program = "", ...rest] = [...(limitsFileSize ? WITH_SIZE_LIMIT : []), ...command, ...args];
    const master = spawn(program, rest, { cwd: sandbox.project, env: sandbox.env });
    sandbox.adopt(master);
    return new Pi(master, false);
  }

  return {
    model,
    sandbox,
    register,
    masterReplies,
    savedFiles,
    startMaster,
    /** Runs `pi -c`, which must find the master's session and not a child's. */
    async returnTo(sessionFile: string, options: { limitsFileSize?: boolean } = {}) {
      const pi = startMaster(["-c"], options);
      const opened = (await bounded("pi -c", 60, pi.state())).sessionFile;
      if (opened !== sessionFile) throw new Error(`pi -c opened another session: ${opened}`);
      return pi;
    },
    /** A master that returns repairs and delivers while it starts. It is killed at one of those writes, or just after. */
    async killWhileReturning(paths: string[], writes: number) {
      const pi = startMaster(["-c"]);
      const unwatch = afterWrites(paths, writes, () => pi.kill("SIGKILL"));
      await bounded("pi -c", 60, Promise.allSettled([pi.state()]));
      pi.kill("SIGKILL");
      await pi.exited;
      unwatch();
    },
    /** Has the master give these replies, after any run that a result woke it for. Throws if a call is refused. */
    async ask(pi: Pi, prompt: string, replies: MasterReply[]) {
      masterReplies.push(...replies);
      const events = await pi.prompt(prompt, { streamingBehavior: "followUp" });
      const ends = events.filter((event) => event.type === "tool_execution_end");
      const refused = ends.find(({ toolName, result }) => toolName === "dede_delegate" && !result.details?.results);
      const why = refused?.result.content[0].text;
      if (why && !/aborted/i.test(why)) throw new Error(`A call failed: ${why}`);
      return ends;
    },
    /** Call before a kill. On macOS an orphan is found only if it was seen while it had a parent. */
    noteProcesses: () => void sandbox.processes(),
    /** A kill may leave a folder that was just made, and a claim on the lease, which the next writer clears. */
    async checkNothingLeft(findings: Findings, { master, hadKills }: { master?: Pi; hadKills?: boolean } = {}) {
      const isEmpty = (name: string) => globSync("*", { cwd: join(sandbox.tmp, name) }).length === 0;
      const left = () => [
        ...sandbox.processes().flatMap(({ pid, command }) => (pid === master?.pid ? [] : command.slice(0, 60))),
        ...sandbox.tempFiles().filter((name) => !(hadKills && name.startsWith("pi-dede-") && isEmpty(name))),
        ...(hadKills ? [] : savedFiles("writer/*")),
      ];
      findings.check(await eventually(15, () => left().length === 0), `left behind: ${left().join(", ")}`);
    },
    async close() {
      await sandbox.remove();
      await model.close();
    },
  };
}

export type Stage = Awaited<ReturnType<typeof setStage>>;
