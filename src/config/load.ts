import { lstatSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { CONFIG_DIR_NAME } from "@earendil-works/pi-coding-agent";
import { type Environment, sizeFault } from "../contract/environment.ts";
import { BUILT_IN_PROFILES, type ContextMode, type Thinking } from "../contract/profiles.ts";
import { lazily } from "../host/lazily.ts";
import type { RoleFile } from "./role-file.ts";
import type { SkippedFile } from "./roles.ts";
import type { ConfigFile } from "./schema.ts";

export interface ProfileConfig {
  model?: string;
  thinking?: Thinking;
  contextMode?: ContextMode;
  timeoutSeconds?: number;
  worktree?: boolean;
  tools?: string[];
  env: Environment;
  /** The profile's own list, else the top-level one. */
  additionalArgs: string[];
}

/** A file or folder that a person may have written. */
interface Source {
  path: string;
  state: "applied" | "absent" | "untrusted";
}

export interface Config {
  maxConcurrent: number;
  multiplexer?: "tmux" | "zellij" | "herdr";
  context: { forkMinTokens: number; forkMaxContextRatio: number; forkMaxBilledTokens: number };
  maxCost: { lane?: number; session?: number };
  additionalArgs: string[];
  /** By name in lower case: the built-in profiles, and any other that a file mentions. */
  profiles: Record<string, ProfileConfig>;
  roles: RoleFile[];
  skippedRoles: SkippedFile[];
  /** The global file, then the project's. */
  files: Source[];
  roleFolders: Source[];
}

export interface Places {
  agentDir: string;
  cwd: string;
  /** The person has explicitly trusted the project. Finding out takes a lock, so it is read only when it matters. */
  readonly trusted: boolean;
}

type Layer = Source & { values: ConfigFile };

const FILE_NAME = "pi-dede.json";
const CONTEXT = { forkMinTokens: 4000, forkMaxContextRatio: 0.7, forkMaxBilledTokens: 4000 };

export const globalConfigFile = (agentDir: string): string => join(agentDir, FILE_NAME);

function exists(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
  } catch (error) {
    // A forbidden folder counts as present, like a broken link, so that reading it reports the cause.
    return Object(error).code !== "ENOTDIR";
  }
}

/** With `project`, the path is the project's, and is not opened without trust. */
function sourceAt(path: string, project?: Places): Source {
  if (!exists(path)) return { path, state: "absent" };
  return { path, state: project && !project.trusted ? "untrusted" : "applied" };
}

async function readLayer(source: Source, base: string): Promise<Layer> {
  if (source.state !== "applied") return { ...source, values: {} };
  // The parsers are slow to load, and most people have no file.
  const { readConfigFile } = await lazily(() => import("./read-file.ts"));
  return { ...source, values: readConfigFile(source.path, base) };
}

function mergeProfiles(layers: Layer[], additionalArgs: string[]): Config["profiles"] {
  const profiles = new Map<string, ProfileConfig>();
  for (const name of BUILT_IN_PROFILES.keys()) profiles.set(name, { env: {}, additionalArgs });
  for (const { values } of layers) {
    for (const [name, over] of Object.entries(values.profiles ?? {})) {
      const under = profiles.get(name.toLowerCase());
      const env = { ...under?.env, ...over.env };
      const fault = sizeFault(env);
      const paths = layers.flatMap((layer) => (layer.values.profiles?.[name]?.env ? layer.path : []));
      if (fault) throw new Error(`${paths.join(" and ")}: profiles.${name}.env: ${fault}`);
      profiles.set(name.toLowerCase(), { additionalArgs, ...under, ...over, env });
    }
  }
  return Object.fromEntries(profiles);
}

/** A relative folder is in the project, whichever file names it. */
function roleFolderAt(folder: string, places: Places): Source {
  if (/^~($|[/\\])/.test(folder)) return sourceAt(resolve(homedir(), folder.slice(2)));
  return sourceAt(resolve(places.cwd, folder), isAbsolute(folder) ? undefined : places);
}

/** Reads both files and the roles afresh. The project's values win. */
export async function loadConfig(places: Places): Promise<Config> {
  const { agentDir, cwd } = places;
  const global = await readLayer(sourceAt(globalConfigFile(agentDir)), agentDir);
  const project = await readLayer(sourceAt(join(cwd, CONFIG_DIR_NAME, FILE_NAME), places), cwd);
  const merged = { ...global.values, ...project.values };
  const { maxConcurrent = 3, multiplexer, additionalArgs = [] } = merged;
  const folders = [join(CONFIG_DIR_NAME, "agents"), join(agentDir, "agents"), ...(merged.roleFolders ?? [])];
  const roleFolders = folders.map((folder) => roleFolderAt(folder, places));
  const readable = roleFolders.flatMap(({ path, state }) => (state === "applied" ? path : []));
  const found = readable.length > 0 ? (await lazily(() => import("./roles.ts"))).readRoles(readable) : undefined;
  return {
    maxConcurrent,
    ...(multiplexer && { multiplexer }),
    context: { ...CONTEXT, ...global.values.context, ...project.values.context },
    maxCost: { ...global.values.maxCost, ...project.values.maxCost },
    additionalArgs,
    profiles: mergeProfiles([global, project], additionalArgs),
    roles: found?.roles ?? [],
    skippedRoles: found?.skipped ?? [],
    files: [global, project].map(({ path, state }) => ({ path, state })),
    roleFolders,
  };
}
