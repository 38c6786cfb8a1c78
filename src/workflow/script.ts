import { tmpdir } from "node:os";
import { fileURLToPath } from "node:url";
import { execa, type Message } from "execa";
import { messageOf } from "../contract/text.ts";
import type { Ending, FromScript, Note, Question, Reply, ScriptJob } from "./protocol.ts";

export interface ScriptHost {
  /** A rejection is thrown in the script, at the line that asked. */
  answer(question: Question): Promise<unknown>;
  note(note: Note): void;
  spent(): number;
}

const PROCESS_FILE = fileURLToPath(new URL("./script-process.js", import.meta.url));

/** Runs a script until it ends or `signal` kills it, and resolves once its process is gone. */
export async function runScript(job: ScriptJob, host: ScriptHost, signal: AbortSignal): Promise<Ending> {
  const subprocess = execa(process.execPath, ["--disallow-code-generation-from-strings", PROCESS_FILE], {
    // A heap size in NODE_OPTIONS would override the worker's. Pi's compiled binary runs a file only as Bun.
    env: { NODE_OPTIONS: "", BUN_BE_BUN: "1" },
    // An abort may leave a core file.
    cwd: tmpdir(),
    stdio: "ignore",
    ipc: true,
    serialization: "json",
    buffer: false,
    reject: false,
    cleanup: false,
    cancelSignal: signal,
    killSignal: "SIGKILL",
  });
  const send = async (message: ScriptJob | Reply): Promise<void> => {
    try {
      await subprocess.sendMessage(message as Message<"json">);
    } catch {
      // The process is gone, which the loop below reports.
    }
  };
  const reply = async (question: Question, id: number): Promise<void> => {
    const outcome = await host.answer(question).then(
      (value) => ({ value }),
      (error) => ({ error: messageOf(error) }),
    );
    await send({ id, spent: host.spent(), ...outcome });
  };

  let ending: Ending | undefined;
  const messages = subprocess.getEachMessage() as AsyncIterable<FromScript>;
  void send(job);
  for await (const message of messages) {
    if (ending || signal.aborted) continue;
    if ("id" in message) void reply(message, message.id);
    else if ("text" in message) host.note(message);
    else {
      ending = message;
      subprocess.kill();
    }
  }
  const { signal: killedBy, code, exitCode } = await subprocess;
  const death = code
    ? `The script's process could not start (${code}).`
    : `The script's process died (${killedBy ?? `exit code ${exitCode}`}). It most likely ran out of memory; it may use ${job.limits.heapMb} MB.`;
  return ending ?? { type: "failed", error: { message: death } };
}
