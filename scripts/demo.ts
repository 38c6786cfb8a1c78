// Real Pi, this extension and real children, on a copy of this repository's source. Only the model is a script.
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type ModelRequest, type Reply, startModel } from "./harness/model.ts";
import { type Pi, startPi } from "./harness/pi.ts";
import { repository } from "./harness/places.ts";
import { createSandbox } from "./harness/sandbox.ts";

interface DemoLane {
  id: string;
  goal: string;
  call: { name: string; args: object };
  /** Makes the child's answer from what its tool really returned. */
  answer(output: string): string;
}

const QUESTION = "Before I change how children are run: what are the limits, who starts processes, and what is hooked?";

const bullets = (heading: string, items: string[]): string => [heading, ...items.map((item) => `- ${item}`)].join("\n");

const LANES: DemoLane[] = [
  {
    id: "limits",
    goal: "List the limits on time and size in src/contract/limits.ts with their lines, and stop.",
    call: { name: "read", args: { path: "src/contract/limits.ts" } },
    answer(output) {
      const limits = output.split("\n").flatMap((line, index) => {
        const [, name, value] = /const (\w+_(?:SECONDS|SUMMARY)) = (.*);/.exec(line) ?? [];
        return name ? `limits.ts:${index + 1} ${name} is ${value}` : [];
      });
      return bullets(`${limits.length} limits bound a lane's time and its answer:`, limits);
    },
  },
  {
    id: "processes",
    goal: "Name each file under src/ that imports a way to start a process, with path:line, and stop.",
    call: { name: "grep", args: { pattern: '^import \\{.*from "(execa|node:child_process)"', path: "src" } },
    answer(output) {
      const imports = [...output.matchAll(/^(\S+:\d+):.*from "(.*)"/gm)];
      const places = imports.map(([, place, from]) => `src/${place} uses ${from}`).sort();
      return bullets(`${places.length} files can start a process:`, places);
    },
  },
  {
    id: "hooks",
    goal: "List the Pi events that src/extension.ts listens to, with their lines, and stop.",
    call: { name: "grep", args: { pattern: "pi\\.on\\(", path: "src/extension.ts" } },
    answer(output) {
      const hooks = [...output.matchAll(/^(\S+:\d+):.*pi\.on\("(\w+)"/gm)].map(([, at, event]) => `${at} ${event}`);
      return bullets(`The extension listens to ${hooks.length} events:`, hooks);
    },
  },
];

const REQUEST = "Now allow four lanes in a call.";
const WORK = "Raise MAX_LANES to 4 in src/contract/limits.ts, run sh check.sh, and stop.";
const CHECK = `grep -q "MAX_LANES = 3" src/contract/limits.ts || { echo "The docs promise three lanes."; exit 1; }\n`;
/** This worker edits through the shell, and then is not truthful about its check. */
const WORKER: Reply[] = [
  {
    calls: [{ name: "bash", args: { command: "perl -pi -e 's/MAX_LANES = 3/MAX_LANES = 4/' src/contract/limits.ts" } }],
  },
  { calls: [{ name: "bash", args: { command: "sh check.sh" } }] },
  "Done: the limit is 4, and the check passes.",
];

const delegation = (objective: string, agents: object[]): Reply => ({
  calls: [{ name: "dede_delegate", args: { objective, agents } }],
  streamMs: 1000,
});

function script({ lastUser, toolResults }: ModelRequest): Reply {
  const [result] = toolResults;
  const lane = LANES.find(({ goal }) => lastUser.endsWith(goal));
  if (lane) return result ? lane.answer(result.text) : { calls: [lane.call] };
  if (lastUser.endsWith(WORK)) return WORKER[toolResults.length] ?? "";
  if (result) return "Done.";
  if (lastUser === REQUEST)
    return delegation("Allow four lanes", [{ id: "four", profile: "worker", contextMode: "isolated", goal: WORK }]);
  const scouts = LANES.map(({ id, goal }) => ({ id, profile: "scout", contextMode: "isolated", goal }));
  return delegation("Map what a change to the runners would touch", scouts);
}

async function ask(pi: Pi, question: string): Promise<void> {
  console.log(`\nYou: ${question}\n\nThe master calls dede_delegate:`);
  const events = await pi.prompt(question);
  const end = events.find((event) => event.type === "tool_execution_end");
  if (end?.result.details?.status !== "succeeded")
    throw new Error(`The delegation failed.\n${JSON.stringify(end)}${pi.stderr}`);
  for (const { id, goal } of end.result.details.results) console.log(`  ${id.padEnd(10)} ${goal}`);
  console.log(`\nAnd this is what it reads:\n\n${end.result.content[0].text}\n\n${pi.notices.at(-1)}`);
}

console.log("The model is scripted, so no account or network is needed and the prices are made up.");
console.log("Pi, the children and their tool calls are real. They work on a copy of this repository's source.");

const sources = globSync("src/**/*.ts", { cwd: repository });
const files = Object.fromEntries(sources.map((path) => [path, readFileSync(join(repository, path), "utf8")]));
const model = await startModel(script);
const sandbox = await createSandbox({ model, git: true, files: { ...files, "check.sh": CHECK } });
try {
  const pi = await startPi(sandbox);
  await ask(pi, QUESTION);
  await ask(pi, REQUEST);
  console.log("\nThe worker's claim is quoted. The lines above it are measured, and they tell the truth.");
  await pi.prompt("/dede diff four");
  console.log(`\nYou: /dede diff four\n\n${pi.notices.at(-1)}`);
  await pi.stop();
} finally {
  await sandbox.remove();
  await model.close();
}
