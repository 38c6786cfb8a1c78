import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, vi } from "vitest";
import { quotedSearch } from "../../src/child/search/quoted.ts";
import { searchTool } from "../../src/child/search/tool.ts";
import type { Search } from "../../src/contract/identity.ts";

export const ALL: Search = { tool: "bash", programs: ["rg", "grep", "find", "ls", "git"] };
export type Outcome = { output: string; status: number | null };

/** A folder that is also the home folder, for the whole of a test file. */
export function scratchHome(): string {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "dede-search-")));
  write(join(root, ".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n");
  beforeAll(() => {
    const env = {
      HOME: root,
      XDG_CONFIG_HOME: root,
      GIT_CONFIG_NOSYSTEM: "1",
      LC_ALL: "C",
      GIT_TEMPLATE_DIR: "",
      PI_OFFLINE: "1",
    };
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    vi.stubEnv("PI_CODING_AGENT_DIR", join(root, "agent"));
  });
  afterAll(() => {
    vi.unstubAllEnvs();
    fs.rmSync(root, { recursive: true });
  });
  return root;
}

export function write(path: string, text: string): void {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, text, { mode: 0o755 });
}

export const git = (cwd: string, ...args: string[]): string =>
  execFileSync("git", args, { cwd, encoding: "utf8", stdio: "pipe" }).trim();

export function inShell(shell: string, text: string, cwd: string, env: NodeJS.ProcessEnv = {}): Outcome {
  const { stdout, stderr, status } = spawnSync(shell, ["-c", text], {
    cwd,
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe"],
    encoding: "utf8",
  });
  return { output: stdout + stderr, status };
}

export async function locally(command: string, cwd: string, search = ALL): Promise<Outcome> {
  const result = await searchTool(search, cwd).execute("id", { command }, undefined, undefined, undefined as never);
  const { output, exit_code } = result.structuredContent as { output: string; exit_code: number };
  return { output, status: exit_code };
}

type Way = (command: string, cwd: string) => Promise<Outcome>;
const through =
  (shell: string): Way =>
  async (command, cwd) =>
    inShell(shell, quotedSearch(command, ALL), cwd);
export const WAYS: [string, Way][] = [
  ["with no shell", locally],
  ["quoted for bash", through("bash")],
  ["quoted for sh", through("sh")],
];

export function isAccepted(command: string, search = ALL): boolean {
  try {
    return quotedSearch(command, search) !== "";
  } catch {
    return false;
  }
}
