import { equal, ok } from "node:assert/strict";
import { mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { peerPackages, setPermissions, typicalPackages } from "../../harness/packages.ts";
import type { Sandbox } from "../../harness/sandbox.ts";
import { bash, step } from "../jobs.ts";
import type { Setup } from "../setup.ts";
import { type Stage, UNWELCOME } from "../stage.ts";

const MCP_SERVER = join(import.meta.dirname, "../stand-ins/mcp-server.js");
const startsFile = ({ home }: Sandbox) => join(home, "mcp-starts.log");

function addServer(sandbox: Sandbox, file: string, options: object) {
  const local = { command: process.execPath, args: [MCP_SERVER, startsFile(sandbox)], ...options };
  sandbox.write(join(sandbox.home, file), JSON.stringify({ mcpServers: { local } }));
}

/** The adapter restarts its server as the master starts, so only what follows the master's first call counts. */
function checkOneServer({ sandbox, requests }: Stage) {
  const answeredAt = performance.timeOrigin + (requests.get("master")?.[1]?.receivedAt ?? 0);
  ok(statSync(startsFile(sandbox)).mtimeMs <= answeredAt, "the server was started again for a lane");
}

const askAdapter = step("mcp", { tool: "local_tide" }, "The tide is out.");
const askServer = step("mcp__local__tide", {}, "The tide is out.");

export const mcpAdapter: Setup = {
  name: "pi-mcp-adapter",
  packages: () => [typicalPackages()["pi-mcp-adapter"]],
  prepare: (sandbox) => addServer(sandbox, ".config/mcp/mcp.json", { lifecycle: "eager" }),
  grants: ["mcp"],
  firstCall: askAdapter,
  probes: { scout: [askAdapter] },
  check: checkOneServer,
};

export const builtInMcp: Setup = {
  name: "built-in-mcp",
  packages: () => [],
  prepare: (sandbox) => addServer(sandbox, ".pi/agent/mcp.json", { exposure: "direct" }),
  grants: ["mcp__local__*"],
  firstCall: askServer,
  probes: { scout: [askServer] },
  check: checkOneServer,
};

export const webAccess: Setup = {
  name: "pi-web-access",
  packages: () => [typicalPackages()["pi-web-access"]],
  // Its one tool that only looks at what is stored.
  grants: ["get_search_content"],
  probes: { scout: [step("get_search_content", { responseId: "none" }, "No stored results")] },
};

export const permissions: Setup = {
  name: "pi-permission-system",
  packages: () => [typicalPackages()["@gotgenes/pi-permission-system"]],
  prepare(sandbox) {
    sandbox.write("keys.pem", "private\n");
    setPermissions(sandbox, { path: { "*": "allow", "*.pem": "deny" }, external_directory: "deny" });
  },
  probes: {
    scout: [step("read", { path: "keys.pem" }, "not permitted")],
    worker: [bash("cat keys.pem", "not permitted")],
  },
  check: ({ questions }) => equal(questions.join(), ""),
};

export const permissionsAsking: Setup = {
  name: "pi-permission-system:ask",
  packages: permissions.packages,
  prepare: (sandbox) => setPermissions(sandbox, { bash: { "*": "ask" } }),
  probes: { worker: [bash(`touch ${UNWELCOME}.txt`, "denied")] },
  check({ questions }) {
    const commands = { fork: "grep -n", reviewer: "git diff", worker: "cp note.txt", worktree: "cp note.txt" };
    for (const [lane, command] of Object.entries(commands)) {
      const isAsked = questions.some((title) => title.startsWith(`Lane ${lane}:`) && title.includes(command));
      ok(isAsked, `the person was not asked about ${command} in the name of ${lane}`);
    }
  },
};

export const processes: Setup = {
  name: "pi-processes",
  packages: () => [typicalPackages()["@aliou/pi-processes"]],
  grants: ["process"],
  probes: { scout: [step("process", { action: "list" }, "No ")] },
};

export const todo: Setup = {
  name: "rpiv-todo",
  packages: () => [typicalPackages()["@juicesharp/rpiv-todo"]],
  grants: ["todo"],
  probes: { scout: [step("todo", { action: "create", subject: "Trim the wick" }, "Trim the wick")] },
};

export const piSubagents: Setup = {
  name: "pi-subagents",
  packages: () => [peerPackages()["pi-subagents"]],
  // Once a day it tidies this folder as it loads, also as a copy. Where Pi has run before, the master has done that.
  prepare: ({ agentDir }) => mkdirSync(join(agentDir, "sessions")),
  needsProcess: true,
};

export const tintinweb: Setup = {
  name: "tintinweb",
  packages: () => [peerPackages()["@tintinweb/pi-subagents"]],
};
