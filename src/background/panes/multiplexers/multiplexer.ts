import { execa } from "execa";

export interface PaneRequest {
  label: string;
  /** Unique, and made of [a-z0-9_]. It marks the pane as ours. */
  token: string;
  cwd: string;
  /** Two words at least, because tmux hands a single word to a shell. It may begin with `env NAME=value`. */
  argv: [string, string, ...string[]];
  /** A private folder for layout files. */
  folder: string;
}

/** What a leading `env` would set, and the command that it would run. */
export function withoutEnv(argv: readonly string[]): { command: string[]; env: Record<string, string> } {
  const program = argv[0] === "env" ? argv.findIndex((word, index) => index > 0 && !/^\w+=/.test(word)) : 0;
  const variables = argv.slice(1, program).map((word) => word.split(/=(.*)/s, 2));
  return { command: argv.slice(program), env: Object.fromEntries(variables) };
}

/** There is no close and no liveness check: the program in the pane reports for itself, and the pane ends with it. */
export interface Multiplexer<Address> {
  /** Leaves the person's focus where it was. Throws when no pane could be opened. */
  open(request: PaneRequest): Promise<Address>;
  /** False when the pane is no longer ours or no client could be moved. */
  focus(address: Address): Promise<boolean>;
  /** Quoted for a shell, for a person to run. */
  attachCommand(address: Address): string;
}

/** Some Zellij calls never return. */
export const CALL_TIMEOUT_MS = 8_000;

/** Any call may start a server, which outlives us and hands its environment to every pane. */
const SERVER_VARIABLES =
  /^(HOME|PATH|USER|LOGNAME|SHELL|LANG|LC_\w+|TZ|TERM|TERMINFO(_DIRS)?|COLORTERM|TMPDIR|TMUX_TMPDIR|XDG_\w+_(HOME|DIRS?)|ZELLIJ_(SOCKET_DIR|CONFIG_DIR|CONFIG_FILE))$/;

export class NotInstalledError extends Error {}

/** Runs a multiplexer's command line and gives its output. */
export async function call(program: string, args: string[], env: NodeJS.ProcessEnv): Promise<string> {
  const result = await execa(program, args, {
    env: Object.fromEntries(Object.entries(env).filter(([name]) => SERVER_VARIABLES.test(name))),
    extendEnv: false,
    // A server would otherwise hold on to the project folder.
    cwd: "/",
    stdin: "ignore",
    timeout: CALL_TIMEOUT_MS,
    killSignal: "SIGKILL",
    reject: false,
  });
  if (!result.failed) return result.stdout;
  if (result.code === "ENOENT") throw new NotInstalledError(`${program} is not on PATH. Install it to use its panes.`);
  // execa's own message would quote the whole argv.
  const cause = result.timedOut ? "it did not answer" : result.stderr || result.code || `exit code ${result.exitCode}`;
  throw new Error(`${program} failed: ${cause}`);
}
