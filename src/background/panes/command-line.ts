import type { Extension } from "@earendil-works/pi-coding-agent";
import { callableTools, splitModel } from "../../contract/identity.ts";
import { isInline, isThirdParty } from "../../host/extensions.ts";
import type { Master } from "../../host/master.ts";
import { piCommand } from "../../host/pi-command.ts";
import { mastersKey } from "../../lending/requests.ts";
import type { Launch } from "../../plan/lane-plan.ts";
import { sessionFolderOf } from "../../storage/sessions/session-file.ts";

const flag = (name: string, isSet: unknown): string[] => (isSet ? [name] : []);
const option = (name: string, value: string | undefined): string[] => (value ? [name, value] : []);

/** Loaded with `-e`, so a pane would not find it by itself. */
export const isExplicit = (extension: Extension): boolean =>
  extension.sourceInfo.scope === "temporary" && !isInline(extension);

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
function inheritedArgs(master: Master, { identity, settings }: Launch): string[] {
  const { args } = master;
  const discovers = !args.noExtensions && !settings.additionalArgs.includes("--no-extensions");
  const loaded = master.extensions.filter(
    (each) => isThirdParty(each) && (isExplicit(each) || (discovers && !isInline(each))),
  );
  return [
    ...loaded.filter(isExplicit).flatMap(({ resolvedPath }) => ["-e", resolvedPath]),
    ...(args.extensions ?? []).flatMap((name) => (name.startsWith("builtin:") ? ["-e", name] : [])),
    ...flagsOf(master, loaded),
    ...flag("--no-extensions", args.noExtensions),
    ...flag("--no-skills", args.noSkills),
    ...flag("--no-context-files", args.noContextFiles),
    ...option("--session-dir", sessionFolderOf(master)),
    ...option("--api-key", mastersKey(master, identity.model)),
    master.trusted ? "--approve" : "--no-approve",
  ];
}

/** No text from a model is in it: the task goes through a private file. */
export function commandLine(master: Master, launch: Launch, bootstrap: string, sessionFile: string): string[] {
  const { identity, settings } = launch;
  const { provider, id } = splitModel(identity.model);
  const tools = callableTools(identity);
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
