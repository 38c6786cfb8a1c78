import { rmSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Check } from "typebox/value";
import { briefOf, secretsOf, writeBrief } from "../../child/brief.ts";
import { PANE_VARIABLE } from "../../contract/environment.ts";
import { guardState } from "../../host/extensions.ts";
import { lazily } from "../../host/lazily.ts";
import type { Master } from "../../host/master.ts";
import { livenessOf } from "../../processes/liveness.js";
import { childEnvironment, commandLine } from "../../runners/command-line.ts";
import { writeJsonFile } from "../../storage/json-file.ts";
import type { PaneFile, PaneFolder } from "../../storage/pane-folder.ts";
import { SHORTEST_SECRET } from "../../text/plain.ts";
import type { MultiplexerName } from "./multiplexers/choose.ts";

const BOOTSTRAP = fileURLToPath(new URL("../../child/pane/bootstrap.ts", import.meta.url));
const LAUNCHER = fileURLToPath(new URL("../../child/pane/launcher.js", import.meta.url));
const CLOSE_STEP_MS = 3000;

/** Leaves what the launcher needs. From here on the pane counts as open. */
export function preparePane(master: Master, folder: PaneFolder, { heading, identity, session }: PaneFile): void {
  writeBrief(folder.path, briefOf(heading.id, identity, guardState(master, identity.tools)));
  writeJsonFile(folder.launchFile, {
    argv: commandLine(master, identity, BOOTSTRAP, session.file),
    cwd: master.cwd,
    env: childEnvironment(master, identity, { [PANE_VARIABLE]: folder.path, PI_SKIP_VERSION_CHECK: "1" }),
    secrets: [...secretsOf(identity), master.args.apiKey ?? ""].filter(({ length }) => length >= SHORTEST_SECRET),
  });
}

/** Opens a prepared pane, and returns its description with the way to reach it. */
export async function launchPane(
  master: Master,
  folder: PaneFolder,
  pane: PaneFile,
  preferred: MultiplexerName | undefined,
): Promise<PaneFile> {
  try {
    const { attachCommand, openPane } = await lazily(() => import("./multiplexers/choose.ts"));
    const { id: label, handle: token = "" } = pane.heading;
    // A compiled Pi cannot run a script, so there it takes a Node from PATH.
    const node = process.versions.bun ? "node" : process.execPath;
    const address = await openPane(
      { label, token, cwd: master.cwd, argv: [node, LAUNCHER, folder.path], folder: folder.path },
      preferred,
      process.env,
    );
    const opened = { ...pane, address, heading: { ...pane.heading, attachCommand: attachCommand(address) } };
    folder.write(opened);
    return opened;
  } catch (error) {
    rmSync(folder.launchFile, { force: true });
    // The multiplexer may have failed after it started the program.
    await closePane(folder);
    throw error;
  }
}

/** False when no terminal could be moved there. */
export async function showPane({ address }: PaneFile): Promise<boolean> {
  const { focusPane, PaneAddress } = await lazily(() => import("./multiplexers/choose.ts"));
  return Check(PaneAddress, address) && focusPane(address, process.env);
}

/** Ends the pane's Pi, and the pane goes with it. A pane id may be a stranger's by now, so none is ever used. */
export async function closePane(folder: PaneFolder): Promise<void> {
  const waitWhile = async (isSo: () => boolean): Promise<void> => {
    // There is no event for the exit of a process that is not our child.
    for (const end = Date.now() + CLOSE_STEP_MS; isSo() && Date.now() < end; ) await pause(20);
  };
  await waitWhile(() => folder.isStarting());
  rmSync(folder.launchFile, { force: true });
  for (const signal of ["SIGTERM", "SIGKILL"] as const) {
    const ours = folder.processes().filter((stamp) => livenessOf(stamp) === "alive");
    try {
      for (const { pid } of ours.slice(signal === "SIGTERM" ? -1 : 0).reverse()) process.kill(pid, signal);
    } catch {
      // It has just gone by itself.
    }
    await waitWhile(() => folder.liveness() === "alive");
  }
}
