import type { ChildProcessWithoutNullStreams } from "node:child_process";
import type { Readable } from "node:stream";
import type {
  JsonAgentSessionEvent,
  RpcCommand,
  RpcExtensionUIRequest,
  RpcExtensionUIResponse,
  RpcResponse,
} from "@earendil-works/pi-coding-agent";
import type { Sandbox } from "./sandbox.ts";

export type PiEvent =
  | JsonAgentSessionEvent
  | RpcExtensionUIRequest
  | { type: "extension_error"; extensionPath: string; event: string; error: string };

type DataOf<Type, Response = RpcResponse> = Response extends { command: Type; data: infer Data } ? Data : never;
type PromptExtra = Omit<Extract<RpcCommand, { type: "prompt" }>, "type" | "message" | "id">;

interface Exit {
  exitCode: number | null;
  signal: NodeJS.Signals | null;
}

/** A real Pi in RPC mode. Whatever waits on it rejects, with its stderr, once it has exited. */
export class Pi {
  readonly events: PiEvent[] = [];
  readonly notices: string[] = [];
  readonly pid: number;
  readonly exited: Promise<Exit>;
  stderr = "";
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #sandbox: Sandbox | undefined;
  readonly #waiters = new Set<{ see(record: PiEvent | RpcResponse): void; reject(error: unknown): void }>();
  #gone: Exit | undefined;
  #commands = 0;

  constructor(child: ChildProcessWithoutNullStreams, keepEvents: boolean, sandbox?: Sandbox) {
    this.#child = child;
    this.#sandbox = sandbox;
    this.pid = child.pid as number;
    // Writing to a Pi that has died is reported through its exit.
    child.stdin.on("error", () => {});
    child.stderr.setEncoding("utf8").on("data", (chunk) => {
      this.stderr += chunk;
    });
    onLines(child.stdout, (line) => {
      const record: PiEvent | RpcResponse = JSON.parse(line);
      if (record.type !== "response" && keepEvents) this.events.push(record);
      if (record.type === "extension_ui_request" && record.method === "notify") this.notices.push(record.message);
      for (const waiter of this.#waiters) waiter.see(record);
    });
    this.exited = exitOf(child).then((exit) => {
      this.#gone = exit;
      for (const waiter of this.#waiters) waiter.reject(this.#exitError(exit));
      return exit;
    });
  }

  async send<Command extends RpcCommand>(command: Command): Promise<DataOf<Command["type"]>> {
    const id = this.#post(command);
    const response = await this.#until((record) => isSuccessOf(id, record));
    return (response as { data?: unknown }).data as DataOf<Command["type"]>;
  }

  /** Resolves with the run's events once it has settled, or at once if an extension handled the text. */
  async prompt(message: string, extra: PromptExtra = {}): Promise<PiEvent[]> {
    const id = this.#post({ type: "prompt", message, ...extra });
    const events: PiEvent[] = [];
    let accepted = false;
    await this.#until((record) => {
      if (record.type !== "response") {
        events.push(record);
        // An earlier run may settle before Pi reads this prompt.
        return accepted && record.type === "agent_settled";
      }
      if (!isSuccessOf(id, record)) return false;
      accepted = true;
      return record.success && record.command === "prompt" && record.data.disposition === "handled";
    });
    return events;
  }

  /** The first match from `events[from]` on; by default only future events count. */
  waitFor<Match extends PiEvent>(predicate: (event: PiEvent) => event is Match, from?: number): Promise<Match>;
  waitFor(predicate: (event: PiEvent) => unknown, from?: number): Promise<PiEvent>;
  async waitFor(predicate: (event: PiEvent) => unknown, from = this.events.length) {
    return (
      this.events.slice(from).find(predicate) ??
      this.#until((record) => record.type !== "response" && predicate(record))
    );
  }

  /** Answers a dialog, which Pi does not acknowledge. */
  answer(response: RpcExtensionUIResponse) {
    this.#write(response);
  }

  async entries() {
    return (await this.send({ type: "get_entries" })).entries;
  }

  stats() {
    return this.send({ type: "get_session_stats" });
  }

  state() {
    return this.send({ type: "get_state" });
  }

  /** What Esc does. Resolves when Pi is idle. */
  async abort() {
    await this.send({ type: "clear_queue" });
    await this.send({ type: "abort" });
  }

  stop(): Promise<Exit> {
    this.#noteDescendants();
    this.#child.stdin.end();
    return this.exited;
  }

  /** Only sends the signal; `exited` tells what came of it. */
  kill(signal: NodeJS.Signals = "SIGTERM") {
    this.#noteDescendants();
    this.#child.kill(signal);
  }

  /** An orphan whose environment is hidden is found only if the sandbox saw it while it had a parent. */
  #noteDescendants() {
    if (process.platform !== "win32") this.#sandbox?.processes();
  }

  #post(command: RpcCommand): string {
    const id = `command-${++this.#commands}`;
    this.#write({ ...command, id });
    return id;
  }

  #write(record: object) {
    this.#child.stdin.write(`${JSON.stringify(record)}\n`);
  }

  async #until(isLast: (record: PiEvent | RpcResponse) => unknown) {
    if (this.#gone) throw this.#exitError(this.#gone);
    const { promise, resolve, reject } = Promise.withResolvers<PiEvent | RpcResponse>();
    const waiter = {
      reject: (error: unknown) => {
        this.#waiters.delete(waiter);
        reject(error);
      },
      see: (record: PiEvent | RpcResponse) => {
        try {
          if (!isLast(record)) return;
          this.#waiters.delete(waiter);
          resolve(record);
        } catch (error) {
          waiter.reject(error);
        }
      },
    };
    this.#waiters.add(waiter);
    return promise;
  }

  #exitError({ exitCode, signal }: Exit) {
    return new Error(`Pi exited (${signal ?? exitCode})\n${this.stderr}`);
  }
}

/** Throws if this is the command's response and it is a failure. */
function isSuccessOf(id: string, record: PiEvent | RpcResponse): boolean {
  if (record.type !== "response" || record.id !== id) return false;
  if (!record.success) throw new Error(`Pi refused ${record.command}: ${record.error}`);
  return true;
}

export function exitOf(child: ChildProcessWithoutNullStreams): Promise<Exit> {
  return new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on("close", (exitCode, signal) => resolve({ exitCode, signal }));
    // "close" follows the last output, but never comes while a descendant holds the pipes.
    child.on("exit", (exitCode, signal) => setTimeout(resolve, 1000, { exitCode, signal }).unref());
  });
}

/** Node's readline also splits on U+2028 and U+2029, which are legal inside a JSON string. */
function onLines(stream: Readable, onLine: (line: string) => void) {
  let partial = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() as string;
    for (const line of lines) onLine(line);
  });
}
