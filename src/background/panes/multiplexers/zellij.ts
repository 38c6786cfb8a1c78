import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { quote } from "shell-quote";
import { type Static, Type } from "typebox";
import { newId } from "../../../contract/ids.ts";
import { CALL_TIMEOUT_MS, call, type Multiplexer, type PaneRequest } from "./multiplexer.ts";

export const ZellijAddress = Type.Object({
  multiplexer: Type.Literal("zellij"),
  /** The variables from which Zellij works out its socket folder. */
  location: Type.Record(Type.String(), Type.String()),
  session: Type.String(),
  /** No action takes a pane id, so each pane has a tab to itself, whose name ends with the token. */
  token: Type.String(),
});
export type ZellijAddress = Static<typeof ZellijAddress>;

const LOCATION = ["ZELLIJ_SOCKET_DIR", "XDG_RUNTIME_DIR", "TMPDIR"];
/** Popups would take the focus, and a saved session could be brought back to run the program again. */
const QUIET = "show_startup_tips false\nshow_release_notes false\nsession_serialization false\n";
/** Now and then Zellij overlooks a live session that is busy. */
const TRIES = 3;

/** The session that this process runs in, unless it has since been renamed or ended. */
export async function currentZellijSession(env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const session = env.ZELLIJ_SESSION_NAME;
  return env.ZELLIJ !== undefined && session && (await isRunning(env, session)) ? session : undefined;
}

export function zellij(env: NodeJS.ProcessEnv): Multiplexer<ZellijAddress> {
  return {
    async open(request) {
      const { token, folder } = request;
      const file = join(folder, "layout.kdl");
      const current = await currentZellijSession(env);
      // Settings go in the layout, because Zellij 0.44 drops those after `attach`.
      await writeFile(file, layout(request) + (current ? "" : QUIET), { mode: 0o600 });
      if (current) await openTab(env, current, file);
      const session = current ?? (await openSession(env, file, token));
      const location = Object.fromEntries(LOCATION.flatMap((name) => (env[name] ? [[name, env[name]]] : [])));
      return { multiplexer: "zellij", location, session, token };
    },

    async focus({ location, session, token }) {
      const there = Object.fromEntries([
        ...Object.entries(env).filter(([name]) => !LOCATION.includes(name)),
        ...Object.entries(location),
      ]);
      const tab = (await isRunning(there, session)) ? await findTab(there, session, token) : 0;
      // Asked last: a session made in the background lists its maker as a client until one action has ended.
      if (tab === 0 || !(await hasClient(there, session))) return false;
      await act(there, session, "go-to-tab", String(tab));
      return true;
    },

    attachCommand({ location, session }) {
      const variables = Object.entries(location).map(([name, value]) => `${name}=${quote([value])}`);
      return [...variables, quote(["zellij", "attach", session])].join(" ");
    },
  };
}

async function openSession(env: NodeJS.ProcessEnv, file: string, token: string): Promise<string> {
  // The name becomes part of a socket path, and Zellij hangs when that is too long.
  const session = `dede-${newId()}`;
  await call("zellij", ["--layout", file, "attach", "--create-background", session], env);
  if (!(await ignoredLayout(env, session, token))) return session;
  const end = (): Promise<string> => call("zellij", ["kill-session", session], env);
  // This call too may overlook the session.
  await end().catch(end);
  throw new Error("This Zellij ignored the pane's layout. Use Zellij 0.43.1 or tmux, or run Pi inside Zellij.");
}

/** A new session has no tab at first, and may be gone already with its program. */
async function ignoredLayout(env: NodeJS.ProcessEnv, session: string, token: string): Promise<boolean> {
  const deadline = performance.now() + CALL_TIMEOUT_MS;
  do {
    const tabs = await act(env, session, "query-tab-names").catch(() => "");
    if (tabs.includes(token) || !(await isRunning(env, session))) return false;
    if (tabs) return true;
  } while (performance.now() < deadline);
  return false;
}

/** A new tab always takes the focus, so this goes back to where the person was. */
async function openTab(env: NodeJS.ProcessEnv, session: string, file: string): Promise<void> {
  const tabs = (await act(env, session, "dump-layout")).split("\n").filter((line) => line.startsWith("    tab "));
  const previous = tabs.findIndex((line) => line.replace(/"(\\.|[^"\\])*"/g, "").includes(" focus=true")) + 1;
  await act(env, session, "new-tab", "--layout", file);
  try {
    if (previous > 0 && (await hasClient(env, session))) await act(env, session, "go-to-tab", String(previous));
  } catch {
    // The pane is at work, which matters more than the focus.
  }
}

/** Tabs count from 1, so 0 means that there is none. */
async function findTab(env: NodeJS.ProcessEnv, session: string, token: string): Promise<number> {
  const names = (await act(env, session, "query-tab-names")).split("\n");
  return names.findIndex((name) => name.endsWith(` ${token}`)) + 1;
}

/** An action on a missing session can exit with 0. */
async function isRunning(env: NodeJS.ProcessEnv, session: string, tries = TRIES): Promise<boolean> {
  const sessions = await call("zellij", ["list-sessions", "--no-formatting"], env).catch(() => "");
  const isListed = sessions.split("\n").some((line) => line.startsWith(`${session} [`) && !line.includes("(EXITED"));
  return isListed || (tries > 1 && isRunning(env, session, tries - 1));
}

/** A change of tab hangs when nobody is attached. */
async function hasClient(env: NodeJS.ProcessEnv, session: string): Promise<boolean> {
  return /^\d/m.test(await act(env, session, "list-clients"));
}

async function act(env: NodeJS.ProcessEnv, session: string, ...action: string[]): Promise<string> {
  for (let tries = TRIES; ; tries--) {
    try {
      return await call("zellij", [`--session=${session}`, "action", ...action], env);
    } catch (error) {
      // In these two cases nothing was sent, so nothing can happen twice.
      if (tries === 1 || !/no active session|Session '.*' not found/.test(String(error))) throw error;
    }
  }
}

function layout({ label, token, cwd, argv: [program, ...args] }: PaneRequest): string {
  const text = (value: string): string => `"${value.replace(/["\\]/g, "\\$&")}"`;
  // Zellij expands variables in paths.
  const path = (value: string): string => text(value.replaceAll("$", () => "$$"));
  return `layout {
  tab name=${text(`${label} ${token}`)} {
    pane size=1 borderless=true { plugin location="zellij:tab-bar"; }
    pane name=${text(label)} command=${path(program)} cwd=${path(cwd)} close_on_exit=true focus=true {
      args ${args.map(text).join(" ")}
    }
    pane size=1 borderless=true { plugin location="zellij:status-bar"; }
  }
}
`;
}
