import { access } from "node:fs/promises";
import { isAbsolute } from "node:path";
import { type Static, Type } from "typebox";
import { currentHerdrSocket, HerdrAddress, herdr } from "./herdr.ts";
import { type Multiplexer, NotInstalledError, type PaneRequest, withoutEnv } from "./multiplexer.ts";
import { currentTmuxPane, TmuxAddress, tmux } from "./tmux.ts";
import { currentZellijSession, ZellijAddress, zellij } from "./zellij.ts";

export const PaneAddress = Type.Union([TmuxAddress, ZellijAddress, HerdrAddress]);
export type PaneAddress = Static<typeof PaneAddress>;
export type MultiplexerName = PaneAddress["multiplexer"];

/** Open panes one at a time: each call first looks at where the person is and how much room is left. */
export async function openPane(
  request: PaneRequest,
  preferred: MultiplexerName | undefined,
  env: NodeJS.ProcessEnv,
): Promise<PaneAddress> {
  // Multiplexers report success for a missing folder or program, or hang.
  const [program = ""] = withoutEnv(request.argv).command;
  await Promise.all([request.cwd, program].filter(isAbsolute).map((path) => access(path)));
  const tidy = { ...request, label: request.label.replace(/\p{Cc}/gu, " ") };
  const chosen = preferred ?? (await surrounding(env));
  if (chosen) return multiplexer(chosen, env).open(tidy);
  for (const name of ["tmux", "zellij"] as const) {
    try {
      return await multiplexer(name, env).open(tidy);
    } catch (error) {
      if (!(error instanceof NotInstalledError)) throw error;
    }
  }
  throw new Error("A pane needs a terminal multiplexer. Install tmux or Zellij, or run Pi inside Herdr.");
}

/** Never throws: a multiplexer that is gone or does not answer has moved nobody. */
export function focusPane(address: PaneAddress, env: NodeJS.ProcessEnv): Promise<boolean> {
  return multiplexer(address.multiplexer, env)
    .focus(address)
    .catch(() => false);
}

export function attachCommand(address: PaneAddress): string {
  return multiplexer(address.multiplexer, {}).attachCommand(address);
}

function multiplexer(name: MultiplexerName, env: NodeJS.ProcessEnv): Multiplexer<PaneAddress> {
  return { tmux, zellij, herdr }[name](env);
}

/** Nested multiplexers all leave their variables. tmux is the outer one when its pane is running another. */
async function surrounding(env: NodeJS.ProcessEnv): Promise<MultiplexerName | undefined> {
  const [pane, session] = await Promise.all([currentTmuxPane(env), currentZellijSession(env)]);
  const other = session ? "zellij" : currentHerdrSocket(env) ? "herdr" : undefined;
  return pane && pane.command !== other ? "tmux" : other;
}
