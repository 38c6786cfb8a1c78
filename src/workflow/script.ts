import { fork } from "node:child_process";
import { tmpdir } from "node:os";
import { fileURLToPath } from "node:url";
import { messageOf } from "../text/plain.ts";
import type { Answer, Ending, FromScript, Note, Question, Reply, ScriptJob } from "./protocol.ts";

export interface ScriptHost {
  /** A rejection is thrown in the script, at the line that asked. */
  answer(question: Question): Promise<Answer>;
  note(note: Note): void;
  spent(): number;
}

const PROCESS_FILE = fileURLToPath(new URL("./script-process.js", import.meta.url));

/** Runs a script until it ends or `signal` kills it, and resolves once its process is gone. */
export function runScript(job: ScriptJob, host: ScriptHost, signal: AbortSignal): Promise<Ending> {
  const subprocess = fork(PROCESS_FILE, {
    execArgv: ["--disallow-code-generation-from-strings"],
    // A heap size in NODE_OPTIONS would override the worker's. Pi's compiled binary runs a file only as Bun.
    env: { ...process.env, NODE_OPTIONS: "", BUN_BE_BUN: "1" },
    // An abort may leave a core file.
    cwd: tmpdir(),
    stdio: "ignore",
    signal,
    killSignal: "SIGKILL",
  });
  let ending: Ending | undefined;
  let unanswered = 0;
  let busy: NodeJS.Timeout | undefined;
  const failure = (message: string): Ending => ({ type: "failed", error: { message } });
  const end = (first: Ending): void => {
    ending ??= first;
    subprocess.kill("SIGKILL");
  };
  // Every question is answered in a bounded time, so this bounds the whole run.
  const watchBusy = (): void => {
    const { busySeconds } = job.limits;
    const why = `The script computed for ${busySeconds} s without waiting for anything. Look for an endless loop.`;
    clearTimeout(busy);
    if (unanswered === 0 && !ending) busy = setTimeout(end, busySeconds * 1000, failure(why));
  };
  // A process that has gone is reported when it closes.
  const send = (message: ScriptJob | Reply): boolean => subprocess.send(message, () => {});
  const reply = async (question: Question, id: number): Promise<void> => {
    unanswered++;
    watchBusy();
    const outcome = await host.answer(question).catch((error: unknown) => ({ error: messageOf(error) }));
    unanswered--;
    watchBusy();
    send({ id, spent: host.spent(), ...outcome });
  };

  watchBusy();
  subprocess.on("spawn", () => send(job));
  subprocess.on("error", (error) => {
    ending ??= failure(`The script's process failed: ${error.message}`);
  });
  subprocess.on("message", (message: FromScript) => {
    if (ending || signal.aborted) return;
    if ("id" in message) void reply(message, message.id);
    else if ("text" in message) host.note(message);
    else end(message);
  });
  return new Promise((resolve) =>
    subprocess.on("close", (code, killedBy) => {
      const death = `The script's process died (${killedBy ?? `exit code ${code}`}).`;
      ending ??= failure(`${death} It most likely ran out of memory; it may use ${job.limits.heapMb} MB.`);
      clearTimeout(busy);
      resolve(ending);
    }),
  );
}
