import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { extensionEntry, piCommand } from "../../scripts/harness/pi.ts";
import type { Sandbox } from "../../scripts/harness/sandbox.ts";
import { shellWord } from "../../src/text/plain.ts";
import { createSandbox as createTerminals } from "./multiplexers.ts";

/** Runs Pi in a real terminal, once for each list of arguments, each when the one before has quit. */
export async function openTerminal({ env, project }: Sandbox, width: number, ...runs: string[][]) {
  const terminals = createTerminals();
  onTestFinished(terminals.stop);
  const tmux = terminals.tmuxAt(join(terminals.env.TMUX_TMPDIR as string, `tmux-${process.getuid?.()}`, "tui"));
  const pi = ["env", ...Object.entries(env).map((pair) => pair.join("=")), ...piCommand(), "-e", extensionEntry];
  const commands = runs.map((args) => [...pi, ...args].map(shellWord).join(" "));
  await tmux("new-session", "-d", "-x", `${width}`, "-y", "100", "-c", project, commands.join("; "));

  const screen = () => tmux("capture-pane", "-p");
  const press = (...keys: string[]) => tmux("send-keys", ...keys);
  const see = async (...wanted: (string | RegExp)[]) => {
    for (const each of wanted) await expect.poll(screen, { timeout: 30_000 }).toMatch(each);
  };
  const type = async (text: string) => {
    await press("-l", text);
    await see(text);
  };
  const say = async (text: string) => {
    await type(text);
    await press("Enter");
  };
  const stopsShowing = (gone: string | RegExp) => expect.poll(screen, { timeout: 30_000 }).not.toMatch(gone);
  await see(/ • \w+$/m);
  return { tmux, screen, press, see, stopsShowing, type, say };
}
