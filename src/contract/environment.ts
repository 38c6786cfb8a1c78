import { oneLine } from "../text/plain.ts";
import { ENV_LIMITS } from "./limits.ts";

export type Environment = Record<string, string>;

/** Set in every child. With it, the extension registers nothing, so nothing below a child can delegate. */
export const CHILD_VARIABLE = "PI_DEDE_CHILD";
/** Names a child's private folder, and marks every process that descends from that child. */
export const FOLDER_VARIABLE = "PI_DEDE_FOLDER";
/** Names a pane's lasting folder. */
export const PANE_VARIABLE = "PI_DEDE_PANE";
/** Names the extensions whose `context` hooks a child process runs in copies of its own. */
export const COPIES_VARIABLE = "PI_DEDE_COPIES";
/** Tells a child that its master is not offline. */
export const ONLINE_VARIABLE = "PI_DEDE_ONLINE";

const anyOf = (...names: string[]): RegExp => new RegExp(`^(${names.join("|")})$`, "i");

const STARTUP_CONTROLS = anyOf(
  "PATH|PATHEXT|COMSPEC|NODE_OPTIONS|NODE_PATH|NODE_COMPILE_CACHE|BUN_OPTIONS|JITI_.*|LD_.*|DYLD_.*|BASH_ENV|BASH_FUNC.*",
  "PI_DEDE_.*|PI_SESSION.*|PI_CODING_AGENT.*|PI_PACKAGE_DIR|PI_PROVIDER|PI_MODEL|PI_REASONING_LEVEL|__proto__",
);

const REDIRECTIONS = anyOf(
  "PI_.*|.*PROXY|.*BASE_?URL|.*_API_(BASE|URL|HOST|KEY)|.*_ENDPOINT(_URL.*)?|.*_O?AUTH_TOKEN|(HF|GH|GITHUB)_TOKEN",
  "(ANTHROPIC|OPENAI|AWS|AZURE|GOOGLE|GCLOUD|CLOUDSDK|CLOUDFLARE|COPILOT|OLLAMA|LLAMA)_.*",
  "(OPEN)?SSL.*|.*CA_?(CERTS?|BUNDLE|INFO|FILE).*|NODE_(?!ENV$).*|BUN_.*|NPM_CONFIG_.*|SSH_.*",
  "HOME|HOMEDRIVE|HOMEPATH|USERPROFILE|(LOCAL)?APPDATA|XDG_.*|TMPDIR|TEMP|TMP|GIT_.*|RIPGREP_CONFIG_PATH",
  "SHELL|ENV|ZDOTDIR|SHELLOPTS|BASHOPTS|PS4|PROMPT_COMMAND|GCONV_PATH",
  "PYTHON(PATH|HOME|STARTUP)|PERL5(OPT|LIB)|RUBY(OPT|LIB)|_?JAVA_(TOOL_)?OPTIONS",
);

export const redirectsRequests = (env: Environment): boolean =>
  Object.keys(env).some((name) => REDIRECTIONS.test(name));

/** Why this variable cannot be set, if it cannot. A model may set less than a person's configuration. */
export function variableFault(name: string, value: string, author: "model" | "person"): string | undefined {
  if (!/^[A-Za-z_][A-Za-z0-9_]*$/.test(name)) return `"${oneLine(name, 40)}" is not a portable variable name`;
  if (STARTUP_CONTROLS.test(name)) return `${name} is protected: it controls how a child starts`;
  if (author === "model" && REDIRECTIONS.test(name))
    return `${name} is protected: it can redirect requests, credentials or code loading`;
  if (value.includes("\0")) return `${name} holds a NUL character`;
  const bytes = Buffer.byteLength(value);
  if (bytes > ENV_LIMITS.valueBytes) return `${name} is ${bytes} bytes; the limit is ${ENV_LIMITS.valueBytes}`;
}

export function sizeFault(env: Environment): string | undefined {
  const entries = Object.entries(env);
  const bytes = Buffer.byteLength(entries.flat().join(""));
  if (entries.length > ENV_LIMITS.variables || bytes > ENV_LIMITS.totalBytes)
    return `${entries.length} variables and ${bytes} bytes after merging; the limit is ${ENV_LIMITS.variables} variables and ${ENV_LIMITS.totalBytes} bytes`;
}
