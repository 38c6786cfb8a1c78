import { spawn } from "node:child_process";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Reply, type Script, startModel } from "../harness/model.ts";
import { extensionEntry, Pi, piCommand } from "../harness/pi.ts";
import { createSandbox } from "../harness/sandbox.ts";
import { eventually } from "../harness/waiting.ts";
import type { Findings } from "./findings.ts";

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

/** A sandbox and a scripted model, in which masters are started. `child` answers all requests but the master's. */
export async function setStage(child: Script) {
  const masterReplies: (Reply | Promise<Reply>)[] = [];
  const model = await startModel(
    (request) =>
      /^(MASTER|Background results)/.test(request.lastUser) ? (masterReplies.shift() ?? "Noted.") : child(request),
    { keepBodies: false },
  );
  // The master never fills this model's context, and Pi would also compact a long fork whose answer is cut off early.
  const sandbox = await createSandbox({
    model,
    settings: { defaultModel: "huge", compaction: { enabled: false } },
    files: { "note.txt": "A note.\n" },
  });
  // Panes then open in a tmux of the sandbox's own.
  sandbox.env.TMUX_TMPDIR = sandbox.root;
  // Pi has never seen this copy, so it loads its compiler at once. Loading it later would look like an 11 MiB leak.
  const probe = sandbox.write(
    join(sandbox.root, "probe.ts"),
    readFileSync(new URL("./probe.ts", import.meta.url), "utf8"),
  );
  const [node, cli] = piCommand();
  const command = [cli, "--mode", "rpc", "-e", extensionEntry, "-e", probe];
  const savedFiles = (pattern: string) => globSync(join(sandbox.agentDir, "dede/projects/*", pattern));

  return {
    model,
    sandbox,
    masterReplies,
    savedFiles,
    /** It does not wait for Pi, which can therefore be killed while it starts. */
    startMaster: (...args: string[]) =>
      new Pi(spawn(node, [...command, ...args], { cwd: sandbox.project, env: sandbox.env }), false),
    async checkNothingLeft(findings: Findings, master?: Pi) {
      const left = () => [
        ...sandbox.processes().flatMap(({ pid, command }) => (pid === master?.pid ? [] : command.slice(0, 60))),
        ...sandbox.tempFiles(),
        ...savedFiles("writer/*"),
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
