import { ourToolName } from "../contract/aliases.ts";
import { isNo } from "../contract/blanks.ts";
import { BUILT_IN_PROFILES, type BuiltInProfile, isGrant, TOOL_NAMES } from "../contract/profiles.ts";
import { oneLine } from "../text/plain.ts";
import type { Config, ProfileConfig } from "./load.ts";
import type { RoleFile } from "./role-file.ts";

/** A built-in profile or a role file, with the configuration laid over it. */
export interface Profile extends BuiltInProfile, Omit<ProfileConfig, "tools" | "thinking"> {
  name: string;
  /** Its role file. */
  path?: string;
  /** Names and patterns of extensions' tools. */
  grants: string[];
  denied: string[];
  /** A lane may give it built-in tools that it does not list. */
  mayBeRaised: boolean;
  /** No granted tool may make it a writer. */
  forbidsWriting: boolean;
  /** `model` was written for another tool, so it may be an alias, or a model that this Pi lacks. */
  isModelLoose: boolean;
  /** Tool names in its file that mean nothing here. */
  passedOver: string[];
}

type Base = Omit<Profile, "env" | "additionalArgs">;

const NO_EXTRAS = {
  grants: [],
  denied: [],
  passedOver: [],
  mayBeRaised: true,
  forbidsWriting: false,
  isModelLoose: false,
};

function fromFile(role: RoleFile, builtIn: BuiltInProfile | undefined): Base {
  const { statesLimits, thinking = builtIn?.thinking ?? "medium", ...rest } = role;
  const base = { ...rest, thinking, mayBeRaised: !statesLimits, isModelLoose: true };
  if (!builtIn) return base;
  // A file with a built-in name may take power away, and never adds any.
  const tools = builtIn.tools.filter((tool) => !statesLimits || role.tools.includes(tool));
  const extra = [...role.tools.filter((tool) => !tools.includes(tool)), ...role.grants];
  return {
    ...base,
    name: role.name.toLowerCase(),
    text: role.text || builtIn.text,
    tools,
    readsDiff: builtIn.readsDiff && tools.includes("read"),
    grants: [],
    passedOver: [...role.passedOver, ...extra],
  };
}

/** A list that names only extensions' tools leaves the built-in ones as they are. */
function withTools(base: Base, listed: string[]): Base {
  const named = listed.map(ourToolName);
  const grants = listed.filter((name) => isGrant(ourToolName(name)) && !isNo(name));
  const keepsBuiltIn = grants.length > 0 && grants.length === listed.length;
  const tools = keepsBuiltIn ? base.tools : TOOL_NAMES.filter((tool) => named.includes(tool));
  const readsDiff = base.readsDiff && (keepsBuiltIn || tools.includes("read"));
  return { ...base, tools, readsDiff, grants, denied: [], mayBeRaised: false, forbidsWriting: false };
}

/** What the configuration says of a name, whether or not it still has a role file. */
export function configured({ profiles, additionalArgs }: Config, name: string): ProfileConfig {
  const key = name.toLowerCase();
  return (Object.hasOwn(profiles, key) && profiles[key]) || { env: {}, additionalArgs };
}

function resolved(config: Config, name: string, role: RoleFile | undefined): Profile | undefined {
  const builtIn = BUILT_IN_PROFILES.get(name);
  const base = role ? fromFile(role, builtIn) : builtIn && { ...builtIn, ...NO_EXTRAS, name };
  if (!base) return undefined;
  const { tools, ...settings } = configured(config, name);
  const isModelLoose = base.isModelLoose && !settings.model;
  return { ...(tools ? withTools(base, tools) : base), ...settings, isModelLoose };
}

export function findProfile(config: Config, name: string): Profile | undefined {
  const key = name.toLowerCase();
  const role = config.roles.find((each) => each.name.toLowerCase() === key);
  return resolved(config, key, role);
}

/** The built-in ones first. */
export function allProfiles(config: Config): Profile[] {
  const roles = new Map(config.roles.map((role) => [role.name.toLowerCase(), role]));
  const names = new Set([...BUILT_IN_PROFILES.keys(), ...roles.keys()]);
  return [...names].flatMap((name) => resolved(config, name, roles.get(name)) ?? []);
}

export const untrustedNotice = (path: string): string =>
  `${path} is ignored until you trust this project: run /trust and restart Pi, or start it with --approve.`;

/** What the person wrote that has no effect. */
export function passedOverIn(config: Config): string[] {
  const untrusted = [...config.files, ...config.roleFolders].filter(({ state }) => state === "untrusted");
  const faulty = config.skippedRoles.filter(({ isFault }) => isFault);
  const unknown = Object.keys(config.profiles).filter((name) => !findProfile(config, name));
  return [
    ...untrusted.map(({ path }) => untrustedNotice(path)),
    ...faulty.map(({ path, why }) => `The role file ${path} is skipped: ${oneLine(why, 300)}.`),
    ...unknown.map((name) => `pi-dede.json configures "${oneLine(name, 64)}", but no profile or role has that name.`),
  ];
}
