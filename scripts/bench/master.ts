import { ok } from "node:assert/strict";
import { join } from "node:path";
import type { LaneResult } from "../../src/contract/result.ts";
import { type FullReply, type ModelRequest, type Reply, startModel } from "../harness/model.ts";
import { type PiEvent, startPi } from "../harness/pi.ts";
import { createSandbox } from "../harness/sandbox.ts";
import { bounded, eventually } from "../harness/waiting.ts";
import { AGENT_FILE, type Contender } from "./contenders.ts";

/** A child can know this only by reading the file. */
const NOTE = "heliotrope";
const JOB = /Read note\.txt for job (\d+)/g;
const LIMIT_SECONDS = 400;

const jobIn = (text: string) => [...text.matchAll(JOB)].at(-1)?.[1];
export const isFromChild = ({ lastUser }: ModelRequest) => !lastUser.startsWith("MASTER") && Boolean(jobIn(lastUser));
export const answerTo = (task: string) => `Job ${jobIn(task)} found ${NOTE}.`;

function readThenAnswer({ lastUser, toolResults }: ModelRequest): FullReply {
  if (toolResults.length === 0) return { calls: [{ name: "read", args: { path: "note.txt" } }] };
  return { text: toolResults.some(({ text }) => text.includes(NOTE)) ? answerTo(lastUser) : "I could not read it." };
}

const newsIn = ({ messages }: ModelRequest) =>
  messages
    .slice(messages.findLastIndex(({ role }) => role === "assistant") + 1)
    .map(({ text }) => text)
    .join("\n");

export function checkAnswered(tasks: string[], text: string) {
  for (const task of tasks) ok(text.includes(answerTo(task)), `A lane did not answer: ${text.slice(0, 500)}`);
}

/** The lanes in pi-dede's tool results. */
export function lanesIn(events: PiEvent[]): LaneResult[] {
  return events.flatMap((event) => (event.type === "tool_execution_end" ? event.result.details.results : []));
}

async function startMaster(contender: Contender, settings: object) {
  const replies: Reply[] = [];
  let hear = (_: ModelRequest) => {};
  let jobs = 0;
  const model = await startModel(
    (request) => {
      if (!isFromChild(request)) {
        hear(request);
        return replies.shift() ?? "Noted.";
      }
      return request.toolResults.length === 0 ? readThenAnswer(request) : master.onAnswer(readThenAnswer(request));
    },
    { keepBodies: false },
  );
  const sandbox = await createSandbox({
    model,
    settings: { packages: contender.packages, ...settings },
    files: { "note.txt": `${NOTE}\n` },
  });
  sandbox.write(join(sandbox.agentDir, AGENT_FILE.path), AGENT_FILE.text);
  // Panes then open in a tmux of the sandbox's own.
  sandbox.env.TMUX_TMPDIR = sandbox.root;

  async function start(args: string[]) {
    const startedAt = performance.now();
    return { pi: await startPi(sandbox, { extensions: [], args }), startMs: performance.now() - startedAt };
  }

  const master = {
    model,
    sandbox,
    ...(await start([])),
    /** Replace it to hold, pad or time each child's answer. */
    onAnswer: (answer: FullReply): Reply | Promise<Reply> => answer,
    newTasks: (count: number) => Array.from({ length: count }, () => `Read note.txt for job ${++jobs}, and report.`),
    others: () => sandbox.processes().filter(({ pid }) => pid !== master.pi.pid),
    /** Lets the last call's children exit, as they would while a person reads. */
    rest: () => eventually(3, () => master.others().length === 0),
    async comeBack() {
      Object.assign(master, await start(["-c"]));
    },
    /** The master's next request that has this text after its model's last reply. */
    nextRequest(text = "") {
      return new Promise<ModelRequest>((resolve) => {
        hear = (request) => newsIn(request).includes(text) && resolve(request);
      });
    },
    /** Has the master's model say this. `ms` runs from the end of that reply to the master's next request. */
    async say(reply: FullReply, waitFor = "") {
      const ended = Promise.withResolvers<[number, Promise<ModelRequest>]>();
      replies.push({ ...reply, onEnd: () => ended.resolve([performance.now(), master.nextRequest(waitFor)]) });
      const events = await master.pi.prompt("MASTER: go on.");
      const [endedAt, next] = await ended.promise;
      const request = await next;
      return { ms: request.receivedAt - endedAt, news: newsIn(request), events };
    },
    /** The overhead of one call, in which every lane must have answered. */
    async delegate(lanes: number, { streamMs = 0, fork = false } = {}) {
      const tasks = master.newTasks(lanes);
      const said = await master.say({ ...contender.delegate(tasks, fork), streamMs });
      checkAnswered(tasks, said.news);
      return said;
    },
  };
  return master;
}

export type Master = Awaited<ReturnType<typeof startMaster>>;

/** Runs `use` on a new Pi that has only this contender installed, before a model that answers at once. */
export async function withMaster<Result>(
  contender: Contender,
  use: (master: Master) => Promise<Result>,
  settings = {},
) {
  const master = await startMaster(contender, settings);
  try {
    return await bounded("The measurement", LIMIT_SECONDS, use(master));
  } finally {
    await master.sandbox.remove();
    await master.model.close();
  }
}
