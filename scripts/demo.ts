// Real Pi, this extension and three real children, on this repository's own files. Only the model is a script.
import { resolve } from "node:path";
import { type ModelRequest, type Reply, startModel } from "./harness/model.ts";
import { startPi } from "./harness/pi.ts";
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

function script({ lastUser, toolResults: [result] }: ModelRequest): Reply {
  const lane = LANES.find(({ goal }) => lastUser.endsWith(goal));
  if (lane) return result ? lane.answer(result.text) : { calls: [lane.call] };
  if (result) return "Done.";
  const agents = LANES.map(({ id, goal }) => ({ id, profile: "scout", contextMode: "isolated", goal }));
  const args = { objective: "Map what a change to the runners would touch", agents };
  return { calls: [{ name: "dede_delegate", args }], streamMs: 1000 };
}

console.log("The model is scripted, so no account or network is needed and the prices are made up.");
console.log("Pi, the three children and their tool calls are real, and the answers come from this repository.\n");
console.log(`You: ${QUESTION}\n\nThe master calls dede_delegate:`);
for (const { id, goal } of LANES) console.log(`  ${id.padEnd(10)} ${goal}`);

const model = await startModel(script);
const sandbox = await createSandbox({ model });
try {
  const pi = await startPi(sandbox, { cwd: resolve(import.meta.dirname, "..") });
  const events = await pi.prompt(QUESTION);
  await pi.stop();
  const end = events.find((event) => event.type === "tool_execution_end");
  if (!end) throw new Error(`Pi made no tool call.\n${pi.stderr}`);
  console.log(`\nAnd this is what it reads:\n\n${end.result.content[0].text}\n\n${pi.notices.join("\n")}`);
  if (end.result.details?.status !== "succeeded") process.exitCode = 1;
} finally {
  await sandbox.remove();
  await model.close();
}
