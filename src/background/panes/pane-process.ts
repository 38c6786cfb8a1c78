import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Check } from "typebox/value";
import type { PaneBrief } from "../../child/pane/brief.ts";
import { PANE_VARIABLE } from "../../contract/environment.ts";
import { writes } from "../../contract/identity.ts";
import type { LaneHeading } from "../../contract/result.ts";
import { handles, isGuard } from "../../host/extensions.ts";
import { lazily } from "../../host/lazily.ts";
import type { Master } from "../../host/master.ts";
import { secretsOf } from "../../lending/requests.ts";
import type { Launch } from "../../plan/lane-plan.ts";
import { NO_PROC_VARIABLE, stampOf } from "../../processes/liveness.js";
import { childEnvironment } from "../../runners/started-child.ts";
import type { ChildRecord } from "../../storage/child-record.ts";
import type { PaneFolder } from "../../storage/pane-folder.ts";
import { prefixFile } from "../../storage/paths.ts";
import type { CopyPaths } from "../../work/copy-paths.ts";
import { siteOf } from "../../work/site.ts";
import { commandLine, passedExtensions } from "./command-line.ts";
import type { MultiplexerName } from "./multiplexers/choose.ts";
import type { PaneRequest } from "./multiplexers/multiplexer.ts";

const BOOTSTRAP = fileURLToPath(new URL("../../child/pane/bootstrap.ts", import.meta.url));
const LAUNCHER = fileURLToPath(new URL("../../child/pane/launcher.js", import.meta.url));

export interface Opening {
  folder: PaneFolder;
  record: ChildRecord;
  launch: Launch;
  heading: LaneHeading;
  /** Set for a pane that works in a private copy. */
  paths: CopyPaths | undefined;
}

/** A pane in a private copy finds the project's extensions there. */
function guardPaths(master: Master, launch: Launch, copy: CopyPaths | undefined): string[] {
  const passed = passedExtensions(master, launch);
  return master.extensions.filter(isGuard).map((guard) => {
    const isInCopy = copy && guard.sourceInfo.scope === "project" && !passed.includes(guard);
    return isInCopy ? copy.inCopy(guard.resolvedPath) : guard.resolvedPath;
  });
}

/** A guard that a person has switched on or off, such as a plan mode, keeps that in its latest session entry. */
function guardState({ extensions, session }: Master, { identity }: Launch): PaneBrief["guardState"] {
  // A mode also steers the model, and a child that cannot write is better off without that.
  if (!writes(identity) || !extensions.some((each) => isGuard(each) && handles(each, "tool_call"))) return [];
  const entries = session.sessionManager.getBranch().filter((entry) => entry.type === "custom");
  return [...new Map(entries.map(({ customType, data }) => [customType, { customType, data }])).values()];
}

/** Leaves what the launcher needs. From here on the pane counts as open. */
export function preparePane(master: Master, { folder, record, launch, heading, paths }: Opening): void {
  const { identity, copy, seed, session } = record;
  const brief: PaneBrief = {
    identity,
    heading,
    site: siteOf(master),
    copy,
    seed,
    prefixFile: prefixFile(master.sessionFolder),
    guards: guardPaths(master, launch, paths),
    guardState: guardState(master, launch),
    secretNames: Object.keys(launch.settings.env),
    master: { process: stampOf(process.pid), sessionFile: master.session.sessionFile },
  };
  folder.prepare(brief, {
    argv: commandLine(master, launch, BOOTSTRAP, session.file),
    cwd: paths?.cwd ?? master.cwd,
    env: childEnvironment(master, launch.settings.env, { [PANE_VARIABLE]: folder.path, PI_SKIP_VERSION_CHECK: "1" }),
    secrets: secretsOf(launch.settings, master),
  });
}

/** Opens a prepared pane, and gives the way to reach it. */
export async function launchPane(
  master: Master,
  { folder, heading }: Opening,
  preferred: MultiplexerName | undefined,
): Promise<Pick<ChildRecord, "address" | "attachCommand">> {
  try {
    const { attachCommand, openPane } = await lazily(() => import("./multiplexers/choose.ts"));
    // With the first of these, Pi's compiled binary runs a script as Bun would.
    const variables = [
      ...(process.versions.bun ? ["BUN_BE_BUN=1"] : []),
      ...(process.env[NO_PROC_VARIABLE] ? [`${NO_PROC_VARIABLE}=1`] : []),
    ];
    const start: [string, string, string] = [process.execPath, LAUNCHER, folder.path];
    const argv = (variables.length > 0 ? ["env", ...variables, ...start] : start) as PaneRequest["argv"];
    const request = { label: heading.id, token: `${heading.handle}`, cwd: master.cwd, argv, folder: folder.path };
    const address = await openPane(request, preferred, process.env);
    return { address, attachCommand: attachCommand(address) };
  } catch (error) {
    rmSync(folder.launchFile, { force: true });
    // The multiplexer may have failed after it started the program.
    await folder.close();
    throw error;
  }
}

/** False when no terminal could be moved there. */
export async function showPane({ address }: ChildRecord): Promise<boolean> {
  const { focusPane, PaneAddress } = await lazily(() => import("./multiplexers/choose.ts"));
  return Check(PaneAddress, address) && focusPane(address, process.env);
}
