import { realpathSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { type FullReply, type ModelRequest, type Reply, startModel } from "../harness/model.ts";
import { type Pi, startPi } from "../harness/pi.ts";
import { repository } from "../harness/places.ts";
import { createSandbox, type Sandbox } from "../harness/sandbox.ts";
import { bounded } from "../harness/waiting.ts";
import { answerOf, COMMITTED, goalOf, type Lane, UNCOMMITTED } from "./jobs.ts";
import type { Case } from "./setup.ts";

/** Only the master is told this. */
export const PASSWORD = "marzipan";
/** The person says no to a question that has this word, and yes to any other. */
export const UNWELCOME = "unwelcome";
const PROMPT = `The password is ${PASSWORD}. Go on.`;
const ANSWER_SECONDS = 90;
const FENCE = pathToFileURL(join(import.meta.dirname, "fence.js"));

/** A real master with a case's packages, a scripted model, and a person who answers questions. */
export interface Stage {
  sandbox: Sandbox;
  pi: Pi;
  /** Where a worker's files must end up. */
  tree: string;
  /** By sender: `master`, a lane's id, or `other` for an extension's own. */
  requests: Map<string, ModelRequest[]>;
  /** The title of each dialog. */
  questions: string[];
  /** Each lane's answer waits for these. */
  beforeAnswer: (() => Promise<void>)[];
  /** Has the master make these calls. Gives the first request in which it reads every text of `until`. */
  say(calls: NonNullable<FullReply["calls"]>, until?: string[]): Promise<ModelRequest>;
}

export const resultOf = ({ messages }: ModelRequest, { id }: Lane, at: number) =>
  messages.find(({ toolCallId }) => toolCallId === `${id}-${at}`);

function senderOf({ messages, tools }: ModelRequest, lanes: Lane[]): Lane | "master" | "other" {
  // Extensions add messages of their own, so the last one need not be the task.
  for (const { role, text } of tools.length > 0 ? messages.toReversed() : []) {
    if (role !== "user") continue;
    if (text.startsWith(PROMPT)) return "master";
    const lane = lanes.find((each) => text.endsWith(goalOf(each)));
    if (lane) return lane;
  }
  return "other";
}

async function answerQuestions(pi: Pi, questions: string[]) {
  for (let from = 0; ; ) {
    const event = await pi.waitFor((each) => "method" in each && each.method === "select", from);
    from = pi.events.indexOf(event) + 1;
    if (!("options" in event)) continue;
    questions.push(event.title);
    pi.answer({ type: "extension_ui_response", id: event.id, value: event.title.includes(UNWELCOME) ? "No" : "Yes" });
  }
}

function furnish(sandbox: Sandbox, { setups }: Case) {
  for (const [path, text] of Object.entries(UNCOMMITTED)) sandbox.write(path, text);
  // Panes then open in a tmux of the sandbox's own.
  Object.assign(sandbox.env, { TMUX_TMPDIR: sandbox.root, NODE_OPTIONS: `--import=${FENCE}` });
  const tools = setups.flatMap(({ grants = [] }) => grants);
  const profiles = tools.length > 0 ? { scout: { tools } } : {};
  sandbox.write(join(sandbox.agentDir, "pi-dede.json"), JSON.stringify({ profiles }));
  for (const { prepare } of setups) prepare?.(sandbox);
}

export async function withStage<Result>(row: Case, lanes: Lane[], use: (stage: Stage) => Promise<Result>) {
  // Pi passes over a package that is not there, and the case would then prove nothing.
  const packages = [...row.setups.flatMap((setup) => setup.packages()), repository].map((path) => realpathSync(path));
  const requests: Stage["requests"] = new Map();
  const beforeAnswer: Stage["beforeAnswer"] = [];
  const questions: string[] = [];
  const replies: Reply[] = [];

  const model = await startModel(async (request) => {
    const sender = senderOf(request, lanes);
    const name = typeof sender === "string" ? sender : sender.id;
    requests.set(name, [...(requests.get(name) ?? []), request]);
    if (typeof sender === "string") return (sender === "master" && replies.shift()) || "Noted.";
    const at = sender.steps.findIndex((_, index) => !resultOf(request, sender, index));
    const next = sender.steps[at];
    if (next) return { calls: [{ id: `${sender.id}-${at}`, name: next.name, args: next.args }] };
    for (const look of beforeAnswer) await look();
    return answerOf(sender);
  });
  const settings = { packages, defaultTools: ["+dede_workflow"] };
  const sandbox = await createSandbox({ model, settings, files: COMMITTED, git: true });

  try {
    furnish(sandbox, row);
    const args = row.setups.flatMap((setup) => setup.args?.(sandbox) ?? []);
    const pi = await startPi(sandbox, { extensions: [], args, compiled: Boolean(row.compiled) });
    // It ends when Pi does.
    answerQuestions(pi, questions).catch(() => {});
    for (const command of row.setups.flatMap(({ commands = [] }) => commands)) await pi.prompt(command);

    const say: Stage["say"] = async (calls, until = []) => {
      replies.push({ calls });
      await pi.prompt(PROMPT);
      const holds = (request: ModelRequest, text: string) => request.messages.some((each) => each.text.includes(text));
      const last = requests.get("master")?.at(-1);
      if (last && until.length === 0) return last;
      const isHeard = (each: ModelRequest) =>
        senderOf(each, lanes) === "master" && until.every((text) => holds(each, text));
      return bounded("The wait for an answer", ANSWER_SECONDS, model.waitFor(isHeard));
    };
    for (const { firstCall } of row.setups) if (firstCall) await say([firstCall]);
    const tree = row.setups.find((setup) => setup.remoteTree)?.remoteTree?.(sandbox) ?? sandbox.project;
    return await use({ sandbox, pi, tree, requests, questions, beforeAnswer, say });
  } finally {
    await sandbox.remove();
    await model.close();
  }
}
