// The one program that a multiplexer runs. Pi's arguments and environment come from a private file, because a
// multiplexer would show them in its process list, or replace them with its server's.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { utimes } from "node:fs/promises";
import { join } from "node:path";
import { stampOf } from "../../processes/liveness.js";
import { appendRecord } from "../../storage/journal/append.js";

const TERMINAL_VARIABLES =
  /^(TERM(_PROGRAM.*|INFO.*)?|COLORTERM|COLUMNS|LINES|TMUX(_PANE)?|ZELLIJ(_SESSION_NAME|_PANE_ID)?)$/;

const folder = String(process.argv[2]);
/** @type {{ argv: string[], cwd: string, env: Record<string, string>, secrets: string[] }} */
const { argv, cwd, env, secrets } = JSON.parse(readFileSync(join(folder, "launch.json"), "utf8"));
const [program = "", ...args] = argv;

const pi = spawn(program, args, {
  cwd,
  env: Object.fromEntries([
    // The pane's Herdr variables stay out. Herdr would restore a Pi that it knew of without its tool limits.
    ...Object.entries(env).filter(([name]) => !TERMINAL_VARIABLES.test(name)),
    ...Object.entries(process.env).filter(([name]) => TERMINAL_VARIABLES.test(name)),
  ]),
  stdio: ["inherit", "inherit", "pipe"],
});
const processFile = join(folder, "processes.json");
const stamps = [process.pid, pi.pid ?? process.pid].map(stampOf);
writeFileSync(join(folder, "processes.new"), JSON.stringify(stamps), { mode: 0o600 });
renameSync(join(folder, "processes.new"), processFile);
rmSync(join(folder, "launch.json"), { force: true });

const touch = () => utimes(processFile, new Date(), new Date()).catch(() => {});
// Windows gives no start times, so there a fresh file is the proof that these pids are still ours.
if (stamps.some(({ started }) => started === "")) setInterval(touch, 1000);

let stderr = "";
pi.stderr.setEncoding("utf8").on("data", (text) => {
  stderr = (stderr + text).slice(-8192);
});
for (const signal of /** @type {const} */ (["SIGHUP", "SIGTERM"])) process.on(signal, () => pi.kill());
for (const signal of /** @type {const} */ (["SIGINT", "SIGTSTP"])) process.on(signal, () => {});

/** @param {string} how */
function leave(how) {
  const lastWords = secrets.reduce((text, secret) => text.replaceAll(secret, "[hidden]"), stderr);
  const cause = `The pane's Pi ${how}. ${lastWords.trim().slice(-500)}`;
  appendRecord(join(folder, "events.ndjson"), {
    version: 2,
    eventId: randomUUID(),
    turnId: "",
    ts: Date.now(),
    type: "process_exited",
    cause,
  });
  process.exit(0);
}

pi.on("error", (error) => leave(`could not start: ${error.message}`));
pi.on("exit", (code, signal) => {
  const how = signal ? `was killed by ${signal}` : `exited with code ${code}`;
  // A descendant may hold the pipe open for ever.
  pi.on("close", () => leave(how));
  setTimeout(leave, 250, how);
});
