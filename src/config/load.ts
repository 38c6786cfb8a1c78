import { lstat } from "node:fs/promises";
import { join } from "node:path";
import { CONFIG_DIR_NAME } from "@earendil-works/pi-coding-agent";
import { sizeFault } from "../contract/environment.ts";
import { PROFILE_NAMES, type ProfileName, type Thinking } from "../contract/profiles.ts";
import { lazily } from "../host/lazily.ts";
import type { ConfigFile } from "./schema.ts";

export interface ProfileConfig {
  model?: string;
  thinking?: Thinking;
  contextMode?: "auto" | "fork" | "isolated";
  timeoutSeconds?: number;
  env: Record<string, string>;
  /** The profile's own list, else the top-level one. */
  additionalArgs: string[];
}

export interface Config {
  maxConcurrent: number;
  multiplexer?: "tmux" | "zellij" | "herdr";
  context: { forkMinTokens: number; forkMaxContextRatio: number };
  profiles: Record<ProfileName, ProfileConfig>;
  /** The global file, then the project's. */
  files: { path: string; state: "applied" | "absent" | "untrusted" }[];
}

type Layer = Config["files"][number] & { values: ConfigFile };

const FILE_NAME = "pi-dede.json";

async function readLayer(path: string, base: string, trusted: boolean): Promise<Layer> {
  // A broken link or a forbidden folder counts as present, so that reading it reports the cause.
  const absent = await lstat(path).then(
    () => false,
    (error: NodeJS.ErrnoException) => error.code === "ENOENT" || error.code === "ENOTDIR",
  );
  if (absent || !trusted) return { path, state: absent ? "absent" : "untrusted", values: {} };
  // The parsers are slow to load, and most people have no file.
  const { readConfigFile } = await lazily(() => import("./read-file.ts"));
  return { path, state: "applied", values: await readConfigFile(path, base) };
}

function mergeProfile(name: ProfileName, global: Layer, project: Layer): ProfileConfig {
  const [under, over] = [global, project].map((layer) => layer.values.profiles?.[name]);
  const env = { ...under?.env, ...over?.env };
  const fault = sizeFault(env);
  if (fault) {
    const paths = [under?.env && global.path, over?.env && project.path].filter(Boolean);
    throw new Error(`${paths.join(" and ")}: profiles.${name}.env: ${fault}`);
  }
  const additionalArgs = project.values.additionalArgs ?? global.values.additionalArgs ?? [];
  return { additionalArgs, ...under, ...over, env };
}

/** Reads both files afresh. The project's values win, and its file is not opened without trust. */
export async function loadConfig(places: { agentDir: string; cwd: string; trusted: boolean }): Promise<Config> {
  const global = await readLayer(join(places.agentDir, FILE_NAME), places.agentDir, true);
  const project = await readLayer(join(places.cwd, CONFIG_DIR_NAME, FILE_NAME), places.cwd, places.trusted);
  const { maxConcurrent = 3, multiplexer } = { ...global.values, ...project.values };
  const profiles = PROFILE_NAMES.map((name) => [name, mergeProfile(name, global, project)]);
  return {
    maxConcurrent,
    ...(multiplexer && { multiplexer }),
    context: { forkMinTokens: 4000, forkMaxContextRatio: 0.7, ...global.values.context, ...project.values.context },
    profiles: Object.fromEntries(profiles),
    files: [global, project].map(({ path, state }) => ({ path, state })),
  };
}
