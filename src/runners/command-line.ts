import { CHILD_VARIABLE, type Environment } from "../contract/environment.ts";
import { callableTools, type Identity, splitModel } from "../contract/identity.ts";
import { flagsOf, isExplicit, isInline, otherExtensions } from "../host/extensions.ts";
import type { Master } from "../host/master.ts";
import { piCommand } from "../host/pi-command.ts";
import { sessionFolderOf } from "../storage/sessions/session-file.ts";

const flag = (name: string, isSet: unknown): string[] => (isSet ? [name] : []);
const option = (name: string, value: string | undefined): string[] => (value ? [name, value] : []);

/** What the master was started with and a child would not find by itself. */
function inheritedArgs(master: Master, identity: Identity): string[] {
  const { args } = master;
  const discovers = !args.noExtensions && !identity.additionalArgs.includes("--no-extensions");
  const loaded = otherExtensions(master).filter((each) => isExplicit(each) || (discovers && !isInline(each)));
  // Pi binds the key to whichever provider the child uses.
  const { source } = master.ctx.modelRegistry.getProviderAuthStatus(splitModel(identity.model).provider);
  return [
    ...loaded.filter(isExplicit).flatMap(({ resolvedPath }) => ["-e", resolvedPath]),
    ...(args.extensions ?? []).flatMap((name) => (name.startsWith("builtin:") ? ["-e", name] : [])),
    ...flagsOf(master, loaded).flatMap(([name, value]) =>
      flag(`--${name}${value === true ? "" : `=${value}`}`, value !== false),
    ),
    ...flag("--no-extensions", args.noExtensions),
    ...flag("--no-skills", args.noSkills),
    ...flag("--no-context-files", args.noContextFiles),
    ...option("--session-dir", sessionFolderOf(master)),
    ...option("--api-key", source === "runtime" ? args.apiKey : undefined),
    master.trusted ? "--approve" : "--no-approve",
  ];
}

/** No text from a model is in it: the task goes through a pipe or a private file. */
export function commandLine(master: Master, identity: Identity, bootstrap: string, sessionFile: string): string[] {
  const { provider, id } = splitModel(identity.model);
  const tools = callableTools(identity);
  return [
    ...piCommand(),
    ...["-e", bootstrap],
    ...inheritedArgs(master, identity),
    ...["--session", sessionFile, "--provider", provider, "--model", id, "--thinking", identity.thinking],
    ...(tools.length > 0 ? ["--tools", tools.join(",")] : ["--no-tools"]),
    ...["--no-mcp", "--no-prompt-templates"],
    ...identity.additionalArgs,
  ];
}

export function childEnvironment(master: Master, identity: Identity, controls: Environment): NodeJS.ProcessEnv {
  return { ...process.env, ...identity.env, ...controls, PI_CODING_AGENT_DIR: master.agentDir, [CHILD_VARIABLE]: "1" };
}
