import type { Extension } from "@earendil-works/pi-coding-agent";
import { callableTools, splitModel } from "../../contract/identity.ts";
import { isGuard, isInline, isThirdParty } from "../../host/extensions.ts";
import type { Master } from "../../host/master.ts";
import { piCommand } from "../../host/pi-command.ts";
import { mastersKey } from "../../lending/requests.ts";
import type { Launch } from "../../plan/lane-plan.ts";
import { sessionFolderOf } from "../../storage/sessions/session-file.ts";

const flag = (name: string, isSet: unknown): string[] => (isSet ? [name] : []);
const option = (name: string, value: string | undefined): string[] => (value ? [name, value] : []);

const loadable = ({ extensions }: Master): Extension[] =>
  extensions.filter((each) => isThirdParty(each) && !isInline(each));
const discovers = ({ args }: Master, { settings }: Launch): boolean =>
  !args.noExtensions && !settings.additionalArgs.includes("--no-extensions");

/** The master's extensions that a pane would not find by itself: those from `-e`, and any that it cannot do without. */
export function passedExtensions(master: Master, launch: Launch): Extension[] {
  const isNeeded = (each: Extension): boolean =>
    isGuard(each) || launch.identity.tools.some((tool) => each.tools.has(tool));
  return loadable(master).filter(
    (each) => each.sourceInfo.scope === "temporary" || (!discovers(master, launch) && isNeeded(each)),
  );
}

/** The flags of these extensions that the master was given. */
function flagsOf({ session }: Master, extensions: Extension[]): string[] {
  const values = session.extensionRunner.getFlagValues();
  return extensions
    .flatMap(({ flags }) => [...flags.values()])
    .flatMap(({ name, default: usual }) => {
      const value = values.get(name);
      return flag(value === true ? `--${name}` : `--${name}=${value}`, value && value !== usual);
    });
}

/** What the master was started with and a pane would not find by itself. */
function inheritedArgs(master: Master, launch: Launch): string[] {
  const { args } = master;
  const passed = passedExtensions(master, launch);
  return [
    ...passed.flatMap(({ resolvedPath }) => ["-e", resolvedPath]),
    ...(args.extensions ?? []).flatMap((name) => (name.startsWith("builtin:") ? ["-e", name] : [])),
    ...flagsOf(master, discovers(master, launch) ? loadable(master) : passed),
    ...flag("--no-extensions", args.noExtensions),
    ...flag("--no-skills", args.noSkills),
    ...flag("--no-context-files", args.noContextFiles),
    ...option("--session-dir", sessionFolderOf(master)),
    ...option("--api-key", mastersKey(master, launch.identity.model)),
    master.trusted ? "--approve" : "--no-approve",
  ];
}

/** No text from a model is in it: the task goes through a private file. */
export function commandLine(master: Master, launch: Launch, bootstrap: string, sessionFile: string): string[] {
  const { identity, settings } = launch;
  const { provider, id } = splitModel(identity.model);
  const tools = callableTools(identity);
  // The tools of a server that is still connecting are known only by their names.
  const usesMcp = tools.some(
    (tool) => master.session.getToolDefinition(tool)?.namespace !== undefined || /mcp/.test(tool),
  );
  return [
    ...piCommand(),
    ...option("-e", bootstrap),
    ...inheritedArgs(master, launch),
    ...["--session", sessionFile, "--provider", provider, "--model", id, "--thinking", identity.thinking],
    ...(tools.length > 0 ? ["--tools", tools.join(",")] : ["--no-tools"]),
    ...flag("--no-mcp", !usesMcp),
    "--no-prompt-templates",
    ...settings.additionalArgs,
  ];
}
