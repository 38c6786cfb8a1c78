// Pi's own example extensions. These are left out:
// - custom-provider-anthropic, custom-provider-gitlab-duo and jev-router work only with hosted providers;
// - gondolin downloads a machine image, and doom-overlay a game;
// - github-issue-autocomplete asks GitHub, through a program that the fence does not hold;
// - file-trigger watches a fixed path outside the sandbox, and mac-system-theme scripts the desktop;
// - with-deps needs an install inside Pi's own package.
import { ok } from "node:assert/strict";
import { chmodSync, cpSync, readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { piPackage } from "../../harness/places.ts";
import type { Sandbox } from "../../harness/sandbox.ts";
import { bash, COMMITTED, step } from "../jobs.ts";
import type { Setup } from "../setup.ts";

const pathOf = (name: string) => join(piPackage().folder, "examples/extensions", name);

const example = (file: string, rest: Partial<Setup> = {}): Setup => ({
  name: file.replace(/\.ts$|\/.*/, ""),
  packages: () => [pathOf(file)],
  ...rest,
});

export const autoCommit = example("auto-commit-on-exit.ts");
export const toolRenderer = example("built-in-tool-renderer.ts");
export const gitCheckpoint = example("git-checkpoint.ts");

export const protectedPaths = example("protected-paths.ts", {
  probes: { worker: [step("write", { path: ".env", content: "A=1\n" }, "is protected")] },
});

const permissionGate = example("permission-gate.ts", {
  probes: { worker: [bash("mkdir scrap && rm -r scrap && echo removed", "removed")] },
  check: ({ questions }) => ok(/^Lane worker:.*rm -r scrap/s.test(`${questions}`), "the person was not asked"),
});

const spawnHook = example("bash-spawn-hook.ts", {
  prepare: (sandbox) => sandbox.write(join(sandbox.home, ".profile"), ""),
  probes: { worker: [bash("echo hook=$PI_SPAWN_HOOK", "hook=1")] },
});

const toolOverride = example("tool-override.ts", {
  probes: { scout: [step("read", { path: "secrets.json" }, "Access denied")] },
});

const providerPayload = example("provider-payload.ts", {
  prepare(sandbox) {
    sandbox.write(".pi/provider-payload.log", "");
    sandbox.write(".git/info/exclude", ".pi\n");
  },
  check({ sandbox }) {
    const log = readFileSync(join(sandbox.project, ".pi/provider-payload.log"), "utf8");
    ok(log.includes('"tool_use_id": "scout-0"'), "the scout's requests were not logged");
  },
});

const remoteTree = ({ root }: Sandbox) => join(root, "remote");

/** The other machine is a second folder, and `ssh` is a script that runs the command here. */
export const ssh = example("ssh.ts", {
  prepare(sandbox) {
    const program = sandbox.write(join(sandbox.home, "bin/ssh"), '#!/bin/sh\nexec sh -c "$2"\n');
    chmodSync(program, 0o755);
    sandbox.env.PATH = dirname(program) + delimiter + sandbox.env.PATH;
    cpSync(sandbox.project, remoteTree(sandbox), { recursive: true });
    // Whatever looks on this machine then finds the wrong text.
    for (const path of Object.keys(COMMITTED)) sandbox.write(path, "stale\n");
  },
  args: (sandbox) => ["--ssh", `elsewhere:${remoteTree(sandbox)}`],
  remoteTree,
});

/** Those that add commands, tools, prompts or looks, and neither guard nor replace anything. */
const OTHERS = `bookmark border-status-editor claude-rules commands confirm-destructive custom-compaction custom-footer
  custom-header debug-provider dirty-repo-guard dynamic-resources/index dynamic-tools entry-renderer event-bus
  git-merge-and-resolve handoff hello hidden-thinking-label inline-bash input-transform input-transform-streaming
  interactive-shell message-renderer modal-editor model-status notify overlay-qa-tests overlay-test pirate preset
  project-trust prompt-customizer qna question questionnaire rainbow-editor reload-runtime rpc-demo send-user-message
  session-name shutdown-command snake space-invaders status-line structured-output subagent/index summarize
  system-prompt-header tic-tac-toe timed-confirm titlebar-spinner todo tools trigger-compact truncated-tool
  widget-placement working-indicator working-message-test`.split(/\s+/);

export const examples: Setup[] = [
  autoCommit,
  toolRenderer,
  gitCheckpoint,
  protectedPaths,
  permissionGate,
  spawnHook,
  toolOverride,
  providerPayload,
  example("minimal-mode.ts"),
  example("plan-mode/index.ts", { needsProcess: true }),
  { name: "other-examples", packages: () => OTHERS.map((name) => pathOf(`${name}.ts`)) },
];
