import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";
import { makeScratchFolder } from "../../scripts/harness/places.ts";
import { noProcVariables } from "../../scripts/harness/process-table.ts";

type Env = Record<string, string>;
type Command = (...args: string[]) => Promise<string>;

/** A scratch HOME with private socket folders, in which no multiplexer is running yet. */
export interface Sandbox {
  root: string;
  /** Lay this over an environment that has no TMUX, ZELLIJ or HERDR variables. */
  env: Env;
  /** Commands for the tmux server at this socket. */
  tmuxAt(socket: string): Command;
  zellij: Command;
  /** Runs a shell command in a terminal of its own, as a person would, and gives a way to read its screen. */
  terminal(command: string): Promise<() => Promise<string>>;
  /** Ends every server in the sandbox, including the detached ones that the product started. */
  stop(): Promise<void>;
}

/** Multiplexers announce nothing, so their state has to be asked for. */
export async function until(probe: () => unknown): Promise<void> {
  const deadline = Date.now() + 30_000;
  while (!(await probe())) {
    if (Date.now() > deadline) throw new Error(`Never became true: ${probe}`);
    await delay(25);
  }
}

export function createSandbox(tmuxConfig = ""): Sandbox {
  const root = makeScratchFolder("mux-");
  const env = {
    PATH: process.env.PATH ?? "",
    HOME: root,
    SHELL: "/bin/sh",
    TERM: "xterm-256color",
    LANG: "C.UTF-8",
    TMPDIR: root,
    TMUX_TMPDIR: root,
    ZELLIJ_SOCKET_DIR: join(root, "z"),
    XDG_CONFIG_HOME: join(root, ".config"),
    XDG_CACHE_HOME: join(root, ".cache"),
    XDG_DATA_HOME: join(root, ".data"),
    ...noProcVariables(),
  };
  writeFileSync(join(root, ".tmux.conf"), tmuxConfig);
  const run = async (program: string, ...args: string[]): Promise<string> =>
    (await promisify(execFile)(program, args, { env, cwd: root, timeout: 8_000 })).stdout.trimEnd();
  const tmuxAt = (socket: string): Command => run.bind(null, "tmux", "-S", socket);
  const zellij: Command = run.bind(null, "zellij");
  const sockets = join(root, `tmux-${process.getuid?.()}`);
  mkdirSync(sockets, { mode: 0o700 });

  return {
    root,
    env,
    tmuxAt,
    zellij,
    async terminal(command) {
      const tmux = tmuxAt(join(sockets, "terminals"));
      const size = ["-x", "200", "-y", "50"];
      const script = `unset TMUX TMUX_PANE; ${command}`;
      const pane = await tmux("-f", "/dev/null", "new-session", "-dP", "-F", "#{pane_id}", ...size, script);
      // tmux 3.2 ignores the size of a detached session.
      await tmux("resize-window", "-t", pane, ...size);
      return () => tmux("capture-pane", "-p", "-t", pane);
    },
    async stop() {
      if (existsSync(env.ZELLIJ_SOCKET_DIR)) {
        const entries = readdirSync(env.ZELLIJ_SOCKET_DIR, { recursive: true, withFileTypes: true });
        const end = (name: string): Promise<string> => zellij("kill-session", name);
        const sessions = entries.filter((entry) => entry.isSocket());
        await Promise.allSettled(sessions.map(({ name }) => end(name).catch(() => end(name))));
      }
      await Promise.allSettled(readdirSync(sockets).map((name) => tmuxAt(join(sockets, name))("kill-server")));
      rmSync(root, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

/** The variables that put a master inside this sandbox. It keeps its own HOME, and reaches only these sockets. */
export const inside = ({ env }: Sandbox): Env =>
  Object.fromEntries(Object.entries(env).filter(([name]) => /^(TMUX|ZELLIJ|HERDR|TERM)/.test(name)));

const socketIn = ({ root }: Sandbox, name: string): string => join(root, `tmux-${process.getuid?.()}`, name);

/** Puts a shell script in front of a multiplexer, to imitate another version. In it, the name means the real one. */
export function withWrapper<Host extends Sandbox>(host: Host, program: string, script: string): Host {
  const folder = join(host.root, "wrappers");
  mkdirSync(folder);
  writeFileSync(join(folder, program), `#!/bin/sh\nPATH=\${PATH#*:}\n${script}\n`, { mode: 0o700 });
  return { ...host, env: { ...host.env, PATH: `${folder}:${host.env.PATH}` } };
}

/** A real tmux with the session "main". `env` is that of a program in its only pane. */
export async function startTmux(
  sandbox = createSandbox(),
): Promise<Sandbox & { tmux: Command; attach(): Promise<void> }> {
  const socket = socketIn(sandbox, "person");
  const tmux = sandbox.tmuxAt(socket);
  const started = await tmux("new-session", "-dP", "-s", "main", "-x", "200", "-y", "50", "-F", "#{pid} #{pane_id}");
  const [pid, pane = ""] = started.split(" ");
  return {
    ...sandbox,
    env: { ...sandbox.env, TMUX: `${socket},${pid},0`, TMUX_PANE: pane },
    tmux,
    async attach() {
      await sandbox.terminal(`exec tmux -S '${socket}' attach -t main`);
      await until(() => tmux("list-clients"));
    },
  };
}

/** A real Zellij with the session "main" and a client attached. `env` is that of a program in its only pane. */
export async function startZellij(sandbox = createSandbox()): Promise<Sandbox & { action: Command }> {
  const config = join(sandbox.root, ".config/zellij");
  mkdirSync(config, { recursive: true });
  writeFileSync(
    join(config, "config.kdl"),
    "show_startup_tips false\nshow_release_notes false\nsession_serialization false\n",
  );
  const screen = await sandbox.terminal("exec zellij --session main");
  await until(async () => (await screen()).includes("Tab #1"));
  const action: Command = (...args) => sandbox.zellij("--session", "main", "action", ...args);
  return {
    ...sandbox,
    env: { ...sandbox.env, ZELLIJ: "0", ZELLIJ_SESSION_NAME: "main", ZELLIJ_PANE_ID: "0" },
    // Now and then Zellij overlooks a live session that is busy.
    action: (...args) => action(...args).catch(() => action(...args)),
  };
}

export interface HerdrRequest {
  id: string;
  method: string;
  params: { pane_id?: string; tab_label?: string; root?: { cwd: string; command: string[] } };
}

export interface FakeHerdr extends Sandbox {
  requests: HerdrRequest[];
  /** Change a `pane_id` to move a pane, or a `terminal_id` to imitate a restart. `tmuxPane` is where it really runs. */
  panes: { pane_id: string; terminal_id: string; tmuxPane: string }[];
  /** The private tmux that gives each pane its terminal. */
  tmux: Command;
}

/** Speaks Herdr's socket protocol, and really runs each pane's command. */
export async function startHerdr(sandbox = createSandbox()): Promise<FakeHerdr> {
  const socket = join(sandbox.root, "herdr.sock");
  const tmux = sandbox.tmuxAt(socketIn(sandbox, "herdr"));
  const herdr = { HERDR_ENV: "1", HERDR_SOCKET_PATH: socket, HERDR_WORKSPACE_ID: "w1" };
  const requests: HerdrRequest[] = [];
  const panes: FakeHerdr["panes"] = [];
  await tmux("-f", "/dev/null", "new-session", "-d", "-x", "160", "-y", "48");

  async function answer({ method, params }: HerdrRequest): Promise<object> {
    if (method === "layout.apply" && params.root) {
      const pane_id = `w1:p${panes.length + 2}`;
      const variables = Object.entries({ ...herdr, HERDR_PANE_ID: pane_id }).map((pair) => pair.join("="));
      const argv = ["env", "-u", "TMUX", "-u", "TMUX_PANE", ...variables, ...params.root.command];
      // Through a script, so that tmux reads none of the words.
      const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;
      const script = join(sandbox.root, randomUUID());
      writeFileSync(script, `cd ${quoted(params.root.cwd)} && exec ${argv.map(quoted).join(" ")}`);
      const tmuxPane = await tmux("new-window", "-dP", "-F", "#{pane_id}", "sh", script);
      panes.push({ pane_id, terminal_id: `term_${randomUUID()}`, tmuxPane });
      return { result: { layout: { root: { type: "pane", pane_id } } } };
    }
    const running = (await tmux("list-panes", "-a", "-F", "#{pane_id}")).split("\n");
    const live = panes.filter(({ tmuxPane }) => running.includes(tmuxPane));
    if (method === "pane.list") return { result: { panes: live } };
    if (method !== "pane.get" && method !== "pane.focus")
      return { error: { code: "invalid_request", message: method } };
    const pane = live.find(({ pane_id }) => pane_id === params.pane_id);
    return pane ? { result: { pane } } : { error: { code: "pane_not_found", message: "pane not found" } };
  }

  const server = createServer((connection) => {
    const lines = createInterface(connection).on("error", () => connection.destroy());
    lines.once("line", async (line) => {
      const request: HerdrRequest = JSON.parse(line);
      requests.push(request);
      const reply = await answer(request).catch((error) => ({ error: { code: "internal", message: String(error) } }));
      connection.end(`${JSON.stringify({ id: request.id, ...reply })}\n`);
    });
  });
  await once(server.listen(socket), "listening");
  return {
    ...sandbox,
    env: { ...sandbox.env, ...herdr, HERDR_TAB_ID: "w1:t1", HERDR_PANE_ID: "w1:p1" },
    requests,
    panes,
    tmux,
    async stop() {
      server.close();
      await sandbox.stop();
    },
  };
}
