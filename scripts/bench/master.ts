import { ok } from "node:assert/strict";
import { join } from "node:path";
import type { LaneResult } from "../../src/contract/result.ts";
import type { MeterMode } from "../harness/meter.ts";
import { type FullReply, type ModelRequest, type Reply, type Script, startModel } from "../harness/model.ts";
import { setPermissions, typicalPackages } from "../harness/packages.ts";
import { type PiEvent, startPi } from "../harness/pi.ts";
import { createSandbox } from "../harness/sandbox.ts";
import { bounded, eventually } from "../harness/waiting.ts";
import { type Contender, roleFile } from "./contenders.ts";

export interface Setup {
  settings?: object;
  /** pi-dede's own configuration. */
  config?: object;
  files?: Record<string, string>;
  meter?: MeterMode;
  /** How many role files there are. The default is one, which the peers need. */
  roles?: number;
  /** Whether the five typical packages are installed too. */
  hasPackages?: boolean;
  extensions?: string[];
  /** A project outside the sandbox, for one that is too large to make again. It must hold `NOTE_FILE`. */
  cwd?: string;
}

/** A child can know this only by reading the file. */
const NOTE = "heliotrope";
export const NOTE_FILE = { "note.txt": `${NOTE}\n` };
export const NO_CONTEXT_LIMIT = { defaultModel: "huge" };
const JOB = /Read [\w. ]+ for job (\d+)/g;
const LIMIT_SECONDS = 900;

export const jobIn = (text: string) => [...text.matchAll(JOB)].at(-1)?.[1];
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

export const isCustomMessage = (event: PiEvent) => event.type === "message_end" && event.message.role === "custom";

export function checkAnswered(tasks: string[], text: string) {
  for (const task of tasks) ok(text.includes(answerTo(task)), `A lane did not answer: ${text.slice(0, 500)}`);
}

/** The lanes in pi-dede's tool results. */
export function lanesIn(events: PiEvent[]): LaneResult[] {
  return events.flatMap((event) => (event.type === "tool_execution_end" ? event.result.details.results : []));
}

/** Holds each caller until `count` of them have come. */
export function meetingOf(count: number) {
  const complete = Promise.withResolvers<void>();
  return () => {
    if (--count === 0) complete.resolve();
    return complete.promise;
  };
}

/** For an interrupted run. Only one master is open at a time. */
export let closeLatestMaster = async () => {};

async function startMaster(contender: Contender, setup: Setup) {
  const { settings, config, files, meter, roles = 1, hasPackages, extensions = [], cwd = "." } = setup;
  const replies: Reply[] = [];
  let hear = (_: ModelRequest) => {};
  let jobs = 0;
  const model = await startModel(
    (request) => {
      if (isFromChild(request)) return master.child(request);
      hear(request);
      return replies.shift() ?? "Noted.";
    },
    { keepBodies: false, ...(meter && { meter }) },
  );
  const packages = [...(hasPackages ? Object.values(typicalPackages()) : []), ...contender.packages];
  const sandbox = await createSandbox({
    model,
    settings: { packages, ...settings },
    files: { ...NOTE_FILE, ...files },
  });
  for (let at = 0; at < roles; at++) {
    const { name, text } = roleFile(at);
    sandbox.write(join(sandbox.agentDir, "agents", `${name}.md`), text);
  }
  if (config) sandbox.write(join(sandbox.agentDir, "pi-dede.json"), JSON.stringify(config));
  if (hasPackages) setPermissions(sandbox);
  // Panes then open in a tmux of the sandbox's own.
  sandbox.env.TMUX_TMPDIR = sandbox.root;

  async function start(args: string[]) {
    const startedAt = performance.now();
    return { pi: await startPi(sandbox, { extensions, args, cwd }), startMs: performance.now() - startedAt };
  }

  let closing: Promise<void> | undefined;
  const close = () => (closing ??= sandbox.remove().then(model.close));
  closeLatestMaster = close;
  const started = await start([]).catch((error) => close().then(() => Promise.reject(error)));

  const master = {
    model,
    sandbox,
    close,
    ...started,
    /** What the children's model says. Replace it to give them other work. */
    child: ((request) =>
      request.toolResults.length === 0 ? readThenAnswer(request) : master.onAnswer(readThenAnswer(request))) as Script,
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
    async say(reply: FullReply, { waitFor = "", prompt = "go on.", last = "Noted." } = {}) {
      const ended = Promise.withResolvers<[number, Promise<ModelRequest>]>();
      const onEnd = () => {
        ended.resolve([performance.now(), master.nextRequest(waitFor)]);
        reply.onEnd?.();
      };
      replies.push({ ...reply, onEnd }, last);
      const events = await master.pi.prompt(`MASTER: ${prompt}`);
      const [endedAt, next] = await ended.promise;
      const request = await next;
      return { ms: request.receivedAt - endedAt, endedAt, news: newsIn(request), events };
    },
    /** Times a person's command, whose reply must match. */
    async command(line: string, expected: RegExp) {
      const [startedAt, from] = [performance.now(), master.pi.notices.length];
      await master.pi.prompt(`/dede ${line}`);
      const ms = performance.now() - startedAt;
      const said = master.pi.notices.slice(from).join("\n");
      ok(expected.test(said), `/dede ${line} said: ${said.slice(0, 500)}`);
      return { ms, said };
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
  setup: Setup = {},
) {
  const master = await startMaster(contender, setup);
  try {
    return await bounded("The measurement", LIMIT_SECONDS, use(master));
  } finally {
    await master.close();
  }
}
