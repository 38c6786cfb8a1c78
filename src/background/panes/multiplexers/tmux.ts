import { quote } from "shell-quote";
import { type Static, Type } from "typebox";
import { newId } from "../../../contract/ids.ts";
import { call, type Multiplexer, type PaneRequest } from "./multiplexer.ts";

export const TmuxAddress = Type.Object({
  multiplexer: Type.Literal("tmux"),
  socket: Type.String(),
  pane: Type.String(),
  token: Type.String(),
});
export type TmuxAddress = Static<typeof TmuxAddress>;

/** Both halves keep about 80 columns. */
const MIN_SPLIT_WIDTH = 160;
/** Not the default server, whose later sessions would be left with our bare environment. */
const OWN_SERVER = ["-L", "pi-dede"];

/** The pane that this process runs in, unless the variables are left over from a server that is gone. */
export async function currentTmuxPane(
  env: NodeJS.ProcessEnv,
): Promise<{ socket: string; pane: string; session: string; hasRoom: boolean; command: string } | undefined> {
  const socket = env.TMUX?.replace(/,[^,]*,[^,]*$/, "");
  const pane = env.TMUX_PANE;
  if (!socket || !pane) return undefined;
  const format = "#{session_id} #{pane_width} #{window_zoomed_flag} #{pane_current_command}";
  const [session, width, zoomed, command = ""] = await describe(env, socket, pane, format);
  // A split would undo the person's zoom.
  return session
    ? { socket, pane, session, command, hasRoom: Number(width) >= MIN_SPLIT_WIDTH && zoomed === "0" }
    : undefined;
}

export function tmux(env: NodeJS.ProcessEnv): Multiplexer<TmuxAddress> {
  return {
    async open(request) {
      const created = await createPane(env, request);
      const [, pane, socket] = /^(%\d+) (.+)$/m.exec(created) ?? [];
      if (!pane || !socket) throw new Error("tmux did not open a pane.");
      await run(
        env,
        ["-S", socket],
        ["set-option", "-p", "-t", pane, "remain-on-exit", "off"],
        ["set-option", "-p", "-t", pane, "@dede", request.token],
        ["select-pane", "-t", pane, "-T", literal(request.label)],
        // The program may have ended before remain-on-exit was off.
        ["if-shell", "-F", "-t", pane, "#{pane_dead}", `kill-pane -t ${pane}`],
        // The program has been started, so the caller needs the address even if the pane is already gone.
      ).catch(() => undefined);
      return { multiplexer: "tmux", socket, pane, token: request.token };
    },

    async focus({ socket, pane, token }) {
      // A restarted server counts its panes from %0 again.
      const [mark, clients] = await describe(env, socket, pane, "#{@dede} #{session_attached}");
      if (mark !== token) return false;
      const select = [
        ["select-window", "-t", pane],
        ["select-pane", "-t", pane],
      ];
      if (clients === "0") {
        // Only a client that is looking at us may be taken to another session.
        const here = await currentTmuxPane(env);
        if (here?.socket !== socket) return false;
        const clients = await run(env, ["-S", socket], ["list-clients", "-t", here.session, "-F", "#{client_name}"]);
        const [client] = clients.split("\n");
        if (!client) return false;
        select.push(["switch-client", "-c", client, "-t", pane]);
      }
      await run(env, ["-S", socket], ...select);
      return true;
    },

    attachCommand: ({ socket, pane }) => quote(["tmux", "-S", socket, "attach", "-t", pane]),
  };
}

async function createPane(env: NodeJS.ProcessEnv, { label, cwd, argv }: PaneRequest): Promise<string> {
  const name = ["-n", literal(label)];
  const start = ["-d", "-c", literal(cwd), "-P", "-F", "#{pane_id} #{socket_path}", "--", ...argv];
  const here = await currentTmuxPane(env);
  if (here) {
    const place = here.hasRoom
      ? ["split-window", "-h", "-t", here.pane]
      : ["new-window", "-t", `${here.session}:`, ...name];
    return run(env, ["-S", here.socket], [...place, ...start]);
  }
  // A person may have kept the session of this child's last pane alive.
  const session = `dede-${newId()}`;
  return run(
    env,
    OWN_SERVER,
    ["new-session", "-s", session, "-x", "160", "-y", "48", ...name, ...start],
    // In the same call, because these settings of the person's would strike as soon as it returned.
    ["set-option", "-t", `=${session}:`, "destroy-unattached", "off"],
    ["set-option", "-s", "exit-unattached", "off"],
    ["set-option", "-s", "exit-empty", "on"],
  );
}

/** The fields are empty when the pane or its server is gone. */
async function describe(env: NodeJS.ProcessEnv, socket: string, pane: string, format: string): Promise<string[]> {
  // display-message would answer for a missing pane too. This lists the whole window, and -f needs tmux 3.2.
  const query = ["list-panes", "-t", pane, "-F", `#{pane_id} ${format}`];
  const lines = (await run(env, ["-S", socket], query).catch(() => "")).split("\n");
  const line = lines.find((candidate) => candidate.startsWith(`${pane} `));
  return line?.split(" ").slice(1) ?? [];
}

function run(env: NodeJS.ProcessEnv, server: string[], ...commands: string[][]): Promise<string> {
  // A ";" at the end of any word ends the command, even after "--".
  const words = commands.flatMap((command) => [";", ...command.map((word) => word.replace(/;$/, "\\;"))]);
  // Without -u, a plain locale turns the non-ASCII characters of a socket path into "_".
  return call("tmux", ["-u", ...server, ...words.slice(1)], env);
}

/** For values that tmux expands as formats. Its versions disagree about "##[", so that bracket is quoted too. */
function literal(text: string): string {
  return text.replaceAll("#", "##").replaceAll("#[", "##{l:[}");
}
