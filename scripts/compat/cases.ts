import { bash, type Job, LONE_WORKER, ONE_OF_EACH, SIDE_BY_SIDE, WORKFLOW } from "./jobs.ts";
import type { Case, Setup } from "./setup.ts";
import { autoCommit, examples, gitCheckpoint, protectedPaths, ssh, toolRenderer } from "./setups/examples.ts";
import * as kinds from "./setups/kinds.ts";
import * as published from "./setups/published.ts";
import { webSearch } from "./setups/web-search.ts";

const inBoth = (jobs: Job[]) => ({ process: jobs, "in-process": jobs });
const alone = (setup: Setup): Case => ({ name: setup.name, setups: [setup], jobs: inBoth(ONE_OF_EACH) });

const { mcpAdapter, webAccess, permissions, permissionsAsking, processes, todo, piSubagents, tintinweb } = published;

const TYPICAL = [mcpAdapter, webAccess, permissions, processes, todo];

/** Pi refuses two tools of one name, so only one extension that replaces the built-in tools can be here. */
const TOGETHER = [
  ...[mcpAdapter, webAccess, permissionsAsking, processes, todo, piSubagents, tintinweb],
  ...[autoCommit, toolRenderer, gitCheckpoint, protectedPaths],
  ...Object.values(kinds),
];
const WITHOUT_COPIES = TOGETHER.filter(({ needsProcess }) => !needsProcess);

const noNode: Setup = {
  name: "no Node",
  packages: () => [],
  probes: { worker: [bash("command -v node || echo no Node", "no Node")] },
};

export const CASES: Case[] = [
  ...[...Object.values(published), webSearch, ...examples, ...Object.values(kinds)].map(alone),
  // A private copy is on this machine, where another machine's tools cannot reach it.
  { name: ssh.name, setups: [ssh], jobs: inBoth(ONE_OF_EACH.filter(({ lanes }) => !lanes[0]?.fields.worktree)) },
  { name: "together", setups: TOGETHER, jobs: { process: ONE_OF_EACH } },
  // With the others, these lanes would run as processes too.
  { name: "together", setups: WITHOUT_COPIES, jobs: { "in-process": ONE_OF_EACH } },
  { name: "typical", setups: TYPICAL, jobs: { ...inBoth([SIDE_BY_SIDE, WORKFLOW]), pane: [SIDE_BY_SIDE] } },
  {
    name: "compiled",
    setups: [noNode],
    jobs: { ...inBoth([SIDE_BY_SIDE, WORKFLOW]), pane: [LONE_WORKER] },
    compiled: true,
  },
  { name: "compiled-together", setups: [noNode, ...TOGETHER], jobs: { process: ONE_OF_EACH }, compiled: true },
  {
    name: "compiled-together",
    setups: [noNode, ...WITHOUT_COPIES],
    jobs: { "in-process": ONE_OF_EACH },
    compiled: true,
  },
];
