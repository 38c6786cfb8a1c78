import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Check } from "typebox/value";
import { describe, expect, onTestFinished, test } from "vitest";
import {
  attachCommand,
  focusPane,
  type MultiplexerName,
  openPane,
  PaneAddress,
} from "../src/background/panes/multiplexers/choose.ts";
import { endpointOf } from "../src/background/panes/multiplexers/herdr.ts";
import type { PaneRequest } from "../src/background/panes/multiplexers/multiplexer.ts";
import {
  createSandbox,
  type Sandbox,
  startHerdr,
  startTmux,
  startZellij,
  until,
  withWrapper,
} from "./support/multiplexers.ts";

const AWKWARD = `-a b #{pane_id} #S #[x] ##[y] 'c' "d" $HOME \\ é;`;
const ARGS = [AWKWARD, ";", "x\\;", "", "~", "two\nlines"];

/** Reports how it was started, then stays until it is told to go. */
const PROGRAM = `
const fs = require("node:fs");
fs.watch(__dirname, (_, name) => name === "quit" && process.exit());
const report = { cwd: process.cwd(), args: process.argv.slice(2), env: process.env, tty: process.stdin.isTTY };
fs.writeFileSync(__dirname + "/draft", JSON.stringify(report));
fs.renameSync(__dirname + "/draft", __dirname + "/report");
console.log("child is here");
`;

function owned<T extends Sandbox>(sandbox: T): T {
  onTestFinished(() => sandbox.stop());
  return sandbox;
}

function requestIn({ root }: Sandbox, token: string): PaneRequest {
  const folder = join(root, token, AWKWARD);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "child.cjs"), PROGRAM);
  const argv: PaneRequest["argv"] = ["env", `GIVEN=${AWKWARD}`, process.execPath, join(folder, "child.cjs"), ...ARGS];
  return { label: AWKWARD, token, cwd: folder, folder, argv };
}

/** Opens a pane, and checks what must hold in every multiplexer. */
async function open(sandbox: Sandbox, token: string, preferred?: MultiplexerName) {
  const request = requestIn(sandbox, token);
  const opened = await openPane(request, preferred, { ...sandbox.env, SOME_API_KEY: "secret" });
  const address: PaneAddress = JSON.parse(JSON.stringify(opened));
  expect(Check(PaneAddress, address)).toBe(true);
  const file = join(request.folder, "report");
  await until(() => existsSync(file));
  const report = JSON.parse(readFileSync(file, "utf8"));
  expect(report).toMatchObject({ cwd: request.cwd, args: ARGS, env: { GIVEN: AWKWARD }, tty: true });
  expect(report.env).not.toHaveProperty("SOME_API_KEY");
  return { address, quit: () => writeFileSync(join(request.folder, "quit"), "") };
}

const fails = (work: Promise<unknown>): Promise<boolean> =>
  work.then(
    () => false,
    () => true,
  );

describe("tmux", { timeout: 20_000 }, () => {
  test("splits while there is room, then hides a window, and each pane ends with its program", async () => {
    const host = owned(await startTmux(createSandbox("set -g remain-on-exit on")));
    await host.attach();
    const active = () => host.tmux("display-message", "-p", "-t", "main:", "#{pane_id}");
    const first = await open(host, "one");
    const second = await open(host, "two");
    expect(await host.tmux("list-windows", "-F", "#{window_panes}")).toBe("2\n1");
    expect(await host.tmux("display-message", "-p", "-t", "%1", "#{pane_title}")).toBe(AWKWARD);
    expect(await active()).toBe("%0");
    expect(await focusPane(second.address, host.env)).toBe(true);
    expect(await active()).toBe("%2");

    first.quit();
    second.quit();
    await openPane({ ...requestIn(host, "brief"), argv: ["/bin/sh", "-c", ":"] }, undefined, host.env);
    await until(async () => (await host.tmux("list-panes", "-a", "-F", "#{pane_id}")) === "%0");
    expect(await focusPane(second.address, host.env)).toBe(false);
  });

  test("a tmux that cannot filter its list of panes, as 3.1, still opens the pane where the person is", async () => {
    const script = `case "$*" in *list-panes*" -f "*) exit 1;; esac; exec tmux "$@"`;
    const host = owned(withWrapper(await startTmux(), "tmux", script));
    const { address } = await open(host, "one");
    expect(address).toMatchObject({ socket: expect.stringMatching(/person$/) });
  });

  test("focus brings the person's client over from another session", async () => {
    const host = owned(await startTmux());
    const { address } = await open(host, "one");
    await host.tmux("new-session", "-d", "-s", "other", ";", "join-pane", "-d", "-s", "%1", "-t", "other:");
    expect(await focusPane(address, host.env)).toBe(false);
    await host.attach();
    expect(await focusPane(address, host.env)).toBe(true);
    expect(await host.tmux("list-clients", "-F", "#{session_name} #{pane_id}")).toBe("other %1");
  });

  test("a detached session can be attached, and is not mistaken for a later one with the same pane id", async () => {
    const settings = ["remain-on-exit on", "destroy-unattached on", "exit-unattached on", "exit-empty off"];
    const sandbox = owned(createSandbox(settings.map((setting) => `set -g ${setting}\n`).join("")));
    const first = await open(sandbox, "one");
    if (first.address.multiplexer !== "tmux") throw new Error("tmux comes first");
    expect(await focusPane(first.address, sandbox.env)).toBe(false);
    first.quit();
    const tmux = sandbox.tmuxAt(first.address.socket);
    await until(() => fails(tmux("list-sessions")));

    const second = await open(sandbox, "two");
    expect(second.address).toEqual({ ...first.address, token: "two" });
    const screen = await sandbox.terminal(attachCommand(second.address));
    await until(async () => (await screen()).includes("child is here"));
    expect(await focusPane(first.address, sandbox.env)).toBe(false);
    expect(await focusPane(second.address, sandbox.env)).toBe(true);
  });
});

describe("Zellij", { timeout: 30_000 }, () => {
  const hasSession = ({ root }: Sandbox): boolean =>
    readdirSync(join(root, "z"), { recursive: true, withFileTypes: true }).some((entry) => entry.isSocket());

  test("opens a tab, goes back to where the person was, and the tab ends with its program", async () => {
    const host = owned(await startZellij());
    const focused = async () => /^ {4}tab name=.* focus=true/m.exec(await host.action("dump-layout"))?.[0];
    const first = await open(host, "one");
    expect(await focused()).toContain("Tab #1");
    expect(await focusPane(first.address, { PATH: host.env.PATH, HOME: host.root })).toBe(true);
    expect(await focused()).toContain(' one"');
    const second = await open(host, "two");
    expect(await focused()).toContain(' one"');
    expect(await host.action("query-tab-names")).toBe(`Tab #1\n${AWKWARD} one\n${AWKWARD} two`);

    first.quit();
    second.quit();
    await until(async () => (await host.action("query-tab-names")) === "Tab #1");
    expect(await focusPane(first.address, host.env)).toBe(false);
  });

  test("without tmux, a detached session is made, and it ends with its program", async () => {
    const sandbox = owned(createSandbox());
    for (const program of ["zellij", "env"])
      symlinkSync(execFileSync("which", [program], { encoding: "utf8" }).trim(), join(sandbox.root, program));
    const { address, quit } = await open({ ...sandbox, env: { ...sandbox.env, PATH: sandbox.root } }, "t".repeat(100));
    expect(address.multiplexer).toBe("zellij");
    expect(await focusPane(address, sandbox.env)).toBe(false);
    quit();
    await until(() => !hasSession(sandbox));
  });

  test("a tab opens and ends in a session that nobody is attached to", async () => {
    const sandbox = owned(createSandbox());
    const first = await open(sandbox, "one", "zellij");
    if (first.address.multiplexer !== "zellij") throw new Error("Zellij was asked for");
    const { session } = first.address;
    const inside = { ...sandbox, env: { ...sandbox.env, ZELLIJ: "0", ZELLIJ_SESSION_NAME: session } };
    const second = await open(inside, "two");
    expect(second.address).toMatchObject({ session });
    second.quit();
    first.quit();
    await until(() => !hasSession(sandbox));
  });

  test("a Zellij that drops the options after attach, as 0.44, still runs the program", async () => {
    const script = `for word; do shift; [ "$word" = options ] && cut=1; [ "$cut" ] || set -- "$@" "$word"; done`;
    await open(owned(withWrapper(createSandbox(), "zellij", `${script}; exec zellij "$@"`)), "one", "zellij");
  });

  test("a Zellij that ignores the layout is reported, and its session is ended", async () => {
    const sandbox = owned(withWrapper(createSandbox(), "zellij", `[ "$1" = --layout ] && shift 2; exec zellij "$@"`));
    await expect(openPane(requestIn(sandbox, "one"), "zellij", sandbox.env)).rejects.toThrow("Zellij 0.43.1");
    await until(() => !hasSession(sandbox));
  });

  test("a detached session can be attached", async () => {
    const sandbox = owned(createSandbox());
    const { address, quit } = await open(sandbox, "one", "zellij");
    const screen = await sandbox.terminal(attachCommand(address));
    await until(async () => (await screen()).includes("child is here"));
    expect(await focusPane(address, sandbox.env)).toBe(true);
    quit();
    await until(() => !hasSession(sandbox));
  });
});

describe("Herdr", { timeout: 20_000 }, () => {
  test("opens an unfocused tab, and finds the pane by its terminal", async () => {
    const host = owned(await startHerdr());
    const { address } = await open(host, "one");
    expect(host.requests[0]?.params).toEqual({
      workspace_id: "w1",
      tab_label: AWKWARD,
      focus: false,
      root: expect.anything(),
    });
    expect(attachCommand(address)).toContain(`herdr terminal attach ${host.panes[0]?.terminal_id}`);
    for (const pane of host.panes) pane.pane_id = "w2:p9";
    expect(await focusPane(address, {})).toBe(true);
    expect(host.requests.at(-1)).toMatchObject({ method: "pane.focus", params: { pane_id: "w2:p9" } });
    for (const pane of host.panes) pane.terminal_id = "another";
    expect(await focusPane(address, {})).toBe(false);
  });

  test("on Windows its socket is a named pipe", () => {
    const pipe = String.raw`\\.\pipe\C:\herdr\herdr.sock`;
    expect(endpointOf(String.raw`C:\herdr\herdr.sock`, "win32")).toBe(pipe);
    expect(endpointOf(pipe, "win32")).toBe(pipe);
  });

  test("a server's error is passed on", async () => {
    const host = owned(await startHerdr());
    await host.tmux("kill-server");
    await expect(open(host, "one")).rejects.toThrow(/Herdr failed at layout.apply: .*tmux/);
  });
});

describe("choice", { timeout: 20_000 }, () => {
  test("a preference overrides the surrounding multiplexer", async () => {
    const host = owned(await startHerdr());
    expect((await open(host, "one", "tmux")).address.multiplexer).toBe("tmux");
  });

  test("variables left by a server that is gone are ignored", async () => {
    const sandbox = owned(createSandbox());
    const stale = { TMUX: `${sandbox.root}/gone,1,0`, TMUX_PANE: "%0", ZELLIJ: "0", ZELLIJ_SESSION_NAME: "gone" };
    const { address } = await open({ ...sandbox, env: { ...sandbox.env, ...stale } }, "one");
    expect(address).toMatchObject({ socket: expect.stringMatching(/pi-dede$/) });
  });

  test("errors say what is missing", async () => {
    const sandbox = owned(createSandbox());
    const request = requestIn(sandbox, "one");
    const bare = { ...sandbox.env, PATH: sandbox.root };
    await expect(openPane(request, undefined, bare)).rejects.toThrow("Install tmux or Zellij");
    await expect(openPane(request, "zellij", bare)).rejects.toThrow("zellij is not on PATH");
    await expect(openPane(request, "herdr", bare)).rejects.toThrow("inside Herdr");
    await expect(openPane({ ...request, cwd: join(sandbox.root, "gone") }, "tmux", sandbox.env)).rejects.toThrow(
      "gone",
    );
    const program = join(sandbox.root, "no-pi");
    for (const argv of [
      [program, "-p"],
      ["env", "A=/b", program],
    ] satisfies PaneRequest["argv"][])
      await expect(openPane({ ...request, argv }, "tmux", sandbox.env)).rejects.toThrow("no-pi");
  });
});
