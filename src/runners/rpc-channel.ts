import type { ChildProcessWithoutNullStreams } from "node:child_process";
import type {
  AgentSessionEvent,
  RpcCommand,
  RpcExtensionUIRequest,
  RpcResponse,
} from "@earendil-works/pi-coding-agent";
import { within } from "../processes/timing.ts";
import { lineSplitter } from "../text/lines.ts";
import { oneLine } from "../text/plain.ts";
import { redact } from "../text/secrets.ts";
import type { ChildEvent } from "../turn/child.ts";
import { fromPiEvent } from "../turn/pi-events.ts";

const LINE_MIB = 64;
const STDERR_KEPT = 8192;
/** These repeat whole messages that we have read already, so they are not worth parsing. */
const REPEATS = /^\{"type":"(agent_end|turn_end|message_start|tool_execution_update)"/;
const DIALOGS = ["select", "confirm", "input", "editor"];

/** Pi's RPC protocol over a child's pipes. Whatever goes wrong with them becomes one `failed` event. */
export class RpcChannel {
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #emit: (event: ChildEvent) => void;
  readonly #waiting = new Map<string, PromiseWithResolvers<unknown>>();
  #commands = 0;
  #stderr = "";
  #failure: Error | undefined;

  constructor(process: ChildProcessWithoutNullStreams, secrets: string[], emit: (event: ChildEvent) => void) {
    this.#process = process;
    this.#emit = emit;
    const take = lineSplitter(LINE_MIB * 2 ** 20, (line) => this.#read(line));
    process.stdout.on("data", (chunk: Buffer) => {
      if (!take(chunk)) this.#fail(`The child sent an event of more than ${LINE_MIB} MiB.`);
    });
    process.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-STDERR_KEPT);
    });
    // A broken pipe is reported through the exit.
    process.stdin.on("error", () => {});
    process.on("error", (error) => this.#fail(`Could not start ${process.spawnfile}: ${error.message}`));
    const closed = new Promise((resolve) => process.on("close", resolve));
    process.on("exit", async (code, signal) => {
      // Its last words may still be in the pipes, which a descendant can hold open for ever.
      await within(250, closed);
      const lastWords = oneLine(redact(this.#stderr, secrets).trim().slice(-500), 540);
      this.#fail(`The child ${signal ? `was killed by ${signal}` : `exited with code ${code}`}. ${lastWords}`);
    });
  }

  /** Resolves with the response's data. */
  send(command: RpcCommand): Promise<unknown> {
    if (this.#failure) return Promise.reject(this.#failure);
    const id = String(++this.#commands);
    const response = Promise.withResolvers<unknown>();
    this.#waiting.set(id, response);
    this.#write({ ...command, id });
    return response.promise;
  }

  #write(record: object): void {
    this.#process.stdin.write(`${JSON.stringify(record)}\n`);
  }

  #read(line: Buffer): void {
    if (REPEATS.test(line.toString("latin1", 0, 40))) return;
    let events: ChildEvent[] = [];
    try {
      events = this.#interpret(JSON.parse(line.toString()));
    } catch {
      // An extension may print anything.
    }
    for (const event of events) this.#emit(event);
  }

  #interpret(record: RpcResponse | RpcExtensionUIRequest | AgentSessionEvent): ChildEvent[] {
    if (record.type === "extension_ui_request") {
      if (!DIALOGS.includes(record.method) || !("title" in record)) return [];
      this.#write({ type: "extension_ui_response", id: record.id, cancelled: true });
      return [{ type: "declined", question: String(record.title) }];
    }
    if (record.type !== "response") return fromPiEvent(record);
    const response = this.#waiting.get(String(record.id));
    this.#waiting.delete(String(record.id));
    if (record.success) response?.resolve("data" in record ? record.data : undefined);
    else response?.reject(new Error(String(record.error)));
    return [];
  }

  #fail(cause: string): void {
    if (this.#failure) return;
    this.#failure = new Error(cause);
    this.#emit({ type: "failed", cause });
    for (const response of this.#waiting.values()) response.reject(this.#failure);
  }
}
