import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ServedBrief } from "../child/brief.ts";
import { type MasterLink, serveChild } from "../child/link.ts";
import { optionValues } from "../contract/arguments.ts";
import { COPIES_VARIABLE, type Environment, FOLDER_VARIABLE, ONLINE_VARIABLE } from "../contract/environment.ts";
import type { Master } from "../host/master.ts";
import { piCommand } from "../host/pi-command.ts";
import type { Settings } from "../plan/lane-plan.ts";
import { Lifeline } from "../processes/lifeline.ts";
import { piLocks } from "../processes/pi-locks.ts";
import { endProcessTree } from "../processes/process-tree.ts";
import { attempt } from "../processes/timing.ts";
import { secretsAmong } from "../text/secrets.ts";
import { type Backstop, type ChildEvent, TASK_INTERCEPTED } from "../turn/child.ts";
import { RpcChannel } from "./rpc-channel.ts";
import { childEnvironment, type StartedChild } from "./started-child.ts";

const BOOTSTRAP = fileURLToPath(new URL("../child/bootstrap.ts", import.meta.url));
const DISCOVERS_NOTHING = ["extensions", "mcp", "skills", "context-files", "prompt-templates", "themes"].map(
  (kind) => `--no-${kind}`,
);

/** All that is fixed when a process starts. Its conversation, model, tools and folder come later, in the brief. */
export interface ProcessKind {
  args: string[];
  env: Environment;
}

export function processKind({ env, additionalArgs }: Settings, master: Master): ProcessKind {
  const loads = ["--extension", "--skill"].flatMap((option) =>
    optionValues(additionalArgs, option).flatMap((path) => [option, path]),
  );
  const copies = JSON.stringify(master.contextHooks.copied.map(({ resolvedPath }) => resolvedPath));
  return {
    args: [...loads, loads.length > 0 && master.trusted ? "--approve" : "--no-approve"],
    env: { ...env, [COPIES_VARIABLE]: copies, [ONLINE_VARIABLE]: process.env.PI_OFFLINE ? "" : "1" },
  };
}

const ignore = (): void => {};

/** The master's own Pi in RPC mode. No text from a model and no key is on its command line. */
export class ProcessChild implements StartedChild {
  readonly lifeline: Lifeline;
  backstop: Backstop | undefined;
  readonly #pi: ChildProcessWithoutNullStreams;
  readonly #channel: RpcChannel;
  readonly #locks: string[];
  readonly #listeners = new Set<(event: ChildEvent) => void>();
  #brief: ServedBrief | undefined;

  constructor(master: Master, { args, env }: ProcessKind) {
    const [program, ...command] = piCommand();
    const lifeline = new Lifeline();
    // Pi writes no session before its first message, and by then it has been given its real one.
    const session = ["--session", join(lifeline.folder, "unused.jsonl")];
    try {
      this.#pi = spawn(
        program,
        [...command, "-e", BOOTSTRAP, ...DISCOVERS_NOTHING, ...args, ...session, "--mode", "rpc", "--offline"],
        {
          cwd: master.cwd,
          env: childEnvironment(master, env, { [FOLDER_VARIABLE]: lifeline.folder }),
          stdio: ["pipe", "pipe", "pipe", "ipc"],
          // In its own group, it is out of reach of the terminal's Ctrl+C, and can be ended whole.
          detached: process.platform !== "win32",
          windowsHide: true,
        },
      ) as ChildProcessWithoutNullStreams;
      this.#channel = new RpcChannel(this.#pi, secretsAmong(env), (event) => {
        for (const listener of this.#listeners) listener(event);
      });
    } catch (error) {
      attempt(() => lifeline.cut());
      throw error;
    }
    this.#locks = piLocks(master.agentDir, master.cwd);
    this.lifeline = lifeline.start(this.#pi.pid, this.#locks);
  }

  get isAlive(): boolean {
    return this.#pi.exitCode === null && this.#pi.signalCode === null;
  }

  brief(brief: ServedBrief, link: MasterLink): void {
    this.#brief = brief;
    serveChild(this.#pi, link);
    // A child that has died is reported through its exit.
    if (this.#pi.connected) this.#pi.send(brief, ignore);
    if (brief.sessionTimeMs !== undefined) this.lifeline.backdateAtEnd(brief.sessionFile, brief.sessionTimeMs);
    if (brief.identity.tools.includes("bash")) this.backstop = this.lifeline;
  }

  subscribe(listener: (event: ChildEvent) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  async prompt(message: string): Promise<void> {
    const taken = await this.#channel.send({ type: "prompt", message });
    if (Object(taken).disposition === "handled") throw new Error(TASK_INTERCEPTED);
  }

  steer(message: string): Promise<void> {
    return this.#channel.send({ type: "steer", message }).then(ignore, ignore);
  }

  takeUnread(): Promise<string[]> {
    return this.#channel.send({ type: "clear_queue" }).then(
      (queues) => Object(queues).steering ?? [],
      () => [],
    );
  }

  async abort(): Promise<void> {
    // An abort leaves the queue, and a later turn would find the warning there.
    void this.takeUnread();
    await this.#channel.send({ type: "abort" }).catch(ignore);
  }

  async end(): Promise<void> {
    attempt(() => this.#pi.connected && this.#pi.disconnect());
    await endProcessTree(this.#pi, this.#brief !== undefined, this.#locks);
    await this.lifeline.cut();
  }
}
