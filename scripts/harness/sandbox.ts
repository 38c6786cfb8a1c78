import { type ChildProcess, execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { catalogue, extraProviders, extraSettings, extraVariables, providers } from "./catalogue.ts";
import { cacheRoot, makeScratchFolder } from "./places.ts";
import { noProcVariables } from "./process-table.ts";
import { type LiveProcess, ProcessFamily } from "./processes.ts";
import { linkPrograms, searchPath } from "./search-path.ts";

export interface SandboxOptions {
  model: { url: string };
  /** Replaces the default settings key by key. */
  settings?: Record<string, unknown>;
  /** Text by path, as for `write`. */
  files?: Record<string, string>;
  /** Makes the project a repository with `files` committed. */
  git?: boolean;
  /** Adds the providers `goog`, `bedr` and `codx`. */
  extraProviders?: boolean;
}

export interface Sandbox {
  root: string;
  home: string;
  agentDir: string;
  project: string;
  tmp: string;
  env: Record<string, string>;
  /** Writes to a path that is absolute or relative to the project, and returns the absolute one. */
  write(path: string, text: string): string;
  /** A PATH with the shells, the tools and the basic programs, but no Node. */
  pathWithoutNode(): string;
  /** The names in `tmp`, without Pi's caches. */
  tempFiles(): string[];
  /** What still runs of all that was started in this sandbox, orphans included. */
  processes(): LiveProcess[];
  /** Counts a process as the sandbox's whatever its environment shows. `startPi` and `runPi` do this themselves. */
  adopt(child: ChildProcess): void;
  remove(): Promise<void>;
}

const defaultSettings = {
  defaultProvider: "anth",
  defaultModel: "main",
  // Pi 1.9.1 would otherwise cover its first terminal with an animation.
  radiusIntroShown: true,
  retry: { baseDelayMs: 1, maxAgentDelayMs: 10 },
};

// Pi keeps transpiled extensions and V8 bytecode under TMPDIR. A user's are warm, so sandboxes share theirs.
const caches = ["jiti", "node-compile-cache"];

export async function createSandbox(options: SandboxOptions): Promise<Sandbox> {
  const { files = {}, git } = options;
  const root = makeScratchFolder("dede-");
  const home = join(root, "home");
  const agentDir = join(home, ".pi", "agent");
  const project = join(root, "project");
  const tmp = join(root, "tmp");
  const env = { PATH: searchPath(), HOME: home, TMPDIR: tmp, PI_OFFLINE: "1", LANG: "C.UTF-8", ...noProcVariables() };
  const family = new ProcessFamily([`HOME=${home}`, `TMPDIR=${tmp}`]);

  const sandbox: Sandbox = {
    root,
    home,
    agentDir,
    project,
    tmp,
    env,
    write(path, text) {
      const file = resolve(project, path);
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, text);
      return file;
    },
    pathWithoutNode: () => linkPrograms(join(root, "programs")),
    tempFiles: () => readdirSync(tmp).filter((name) => !caches.includes(name)),
    processes: () => family.live(),
    adopt: (child) => family.adopt(child),
    async remove() {
      if (process.platform !== "win32") await family.killAll();
      await rm(root, { recursive: true, force: true, maxRetries: 3 });
    },
  };

  mkdirSync(project);
  mkdirSync(tmp);
  for (const name of caches) {
    mkdirSync(join(cacheRoot, name), { recursive: true });
    symlinkSync(join(cacheRoot, name), join(tmp, name), "junction");
  }
  configurePi(sandbox, options);
  for (const [path, text] of Object.entries(files)) sandbox.write(path, text);
  if (git) commitProject(sandbox);
  return sandbox;
}

function configurePi({ write, agentDir, env }: Sandbox, { model, settings, extraProviders: extra }: SandboxOptions) {
  const save = (name: string, content: object) => write(join(agentDir, name), JSON.stringify(content, null, 2));
  save("models.json", catalogue(model.url, { ...providers, ...(extra && extraProviders) }));
  save("settings.json", { ...defaultSettings, ...(extra && extraSettings), ...settings });
  if (extra) Object.assign(env, extraVariables);
}

function commitProject({ write, home, project, env }: Sandbox) {
  write(join(home, ".gitconfig"), "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n");
  for (const args of [["init"], ["add", "--all"], ["commit", "--allow-empty", "--message", "Start"]]) {
    execFileSync("git", args, { cwd: project, env, stdio: "pipe" });
  }
}
