import { equal, ok } from "node:assert/strict";
import { costOf } from "../harness/catalogue.ts";
import type { MeterMode } from "../harness/meter.ts";
import type { ModelRequest, Reply } from "../harness/model.ts";
import { byDefault, type Contender, call, piSubagents, rivals, tintinweb } from "./contenders.ts";
import {
  answerTo,
  checkAnswered,
  jobIn,
  lanesIn,
  type Master,
  meetingOf,
  NO_CONTEXT_LIMIT,
  withMaster,
} from "./master.ts";
import { format, type Report } from "./report.ts";

interface Case {
  tokens: number;
  meter: MeterMode;
  needsFact?: boolean;
  /** The target, as a multiple of the cheapest peer. Without one it is "no worse than `FORK_DOLLARS`". */
  share?: number;
}

const CASES: Case[] = [
  { tokens: 10_000, meter: "cache" },
  { tokens: 60_000, meter: "cache", share: 1.1 },
  { tokens: 300_000, meter: "cache", share: 1.1 },
  { tokens: 60_000, meter: "no-cache", share: 1.1 },
  { tokens: 60_000, meter: "cache", needsFact: true, share: 0.75 },
  { tokens: 300_000, meter: "cache", needsFact: true, share: 0.5 },
];

/** What version 0.1.0 cost in the first case, to the cent. */
const FORK_DOLLARS = 0.29;
const SCOUTS = [1, 2, 3];
const PARTS = [1, 2, 3, 4, 5, 6];
const BYTES = { part: 8192, answer: 1600 };
/** One turn of the master's conversation: 10,000 tokens, of which a file is 85 %. */
const TURN = { tokens: 10_000, file: 34_000, question: 2000, reply: 4000 };
const FACT = "The release is code-named marigold.";

const prose = (start: string, bytes: number) => `${start}\n`.padEnd(bytes, "We went through this part with care. ");
const endOf = (path: string) => `// End of ${path}`;
const partOf = (job: unknown, part: number) => `job-${job}/part-${part}.ts`;
const studied = (turn: number) => `src/module-${turn}.ts`;

function source(path: string, bytes: number): [string, string] {
  const line = "export const retries = (limit: number) => Math.min(limit, MAX);\n";
  return [path, `${"".padEnd(bytes - endOf(path).length - 1, line)}\n${endOf(path)}`];
}

async function converse(master: Master, turns: number) {
  for (let turn = 0; turn < turns; turn++) {
    const prompt = prose(turn === 0 ? FACT : "And the next module?", TURN.question);
    const last = prose("I have read it.", TURN.reply);
    const { news } = await master.say(call("read", { path: studied(turn) }), { prompt, last });
    ok(news.includes(endOf(studied(turn))), "The master did not read a whole file");
  }
}

/** A scout reads one file a step. If it needs the fact and has not been given it, it first searches for it. */
function scout({ lastUser, messages, system, toolResults }: ModelRequest, needsFact: boolean): Reply {
  const knowsFact = system.includes(FACT) || messages.some(({ text }) => text.includes(FACT));
  const path = /\S+conversation\.md/.exec(lastUser)?.[0];
  if (needsFact && !knowsFact)
    return path && toolResults.length === 0 ? call("grep", { pattern: "code-named", path }) : "I lack the fact.";
  const parts = PARTS.map((part) => partOf(jobIn(lastUser), part));
  const unread = parts.find((part) => !toolResults.some(({ text }) => text.includes(endOf(part))));
  if (!unread) return prose(answerTo(lastUser), BYTES.answer);
  return toolResults.length > PARTS.length ? "I could not read them." : call("read", { path: unread });
}

async function dollarsFor(master: Master, contender: Contender, { tokens, needsFact = false, share }: Case) {
  await converse(master, tokens / TURN.tokens);
  // A real reply is slow to begin, so scouts that start together cannot read each other's cache entries.
  const meet = meetingOf(SCOUTS.length);
  master.child = (request) => meet().then(() => scout(request, needsFact));
  const tasks = SCOUTS.map((job) => `Read the six parts for job ${job}, and report.`);
  const before = costOf("main", master.model.billed);
  const { news, events } = await master.say(contender.delegate(tasks, needsFact && contender !== byDefault));
  checkAnswered(tasks, news);
  if (contender === byDefault && !share) for (const lane of lanesIn(events)) equal(lane.contextMode, "fork");
  return costOf("main", master.model.billed) - before;
}

async function price(report: Report, each: Case) {
  const { tokens, meter, needsFact, share } = each;
  const kind = needsFact ? "Each child needs a fact" : "Defaults";
  const row = `${kind}, ${format(tokens)} tokens${meter === "cache" ? "" : ", no cache"} ($)`;
  const files = Object.fromEntries([
    ...Array.from({ length: tokens / TURN.tokens }, (_, turn) => source(studied(turn), TURN.file)),
    ...SCOUTS.flatMap((job) => PARTS.map((part) => source(partOf(job, part), BYTES.part))),
  ]);
  const peers = needsFact ? [piSubagents, tintinweb] : rivals;
  const measure = (contender: Contender) =>
    withMaster(contender, async (master) => ({ [row]: await dollarsFor(master, contender, each) }), {
      settings: NO_CONTEXT_LIMIT,
      files,
      meter,
    });
  await report.sample([byDefault, ...peers], measure, 1);
  const [cheapest = tintinweb] = peers.toSorted((a, b) => report.value([row, a]) - report.value([row, b]));
  if (share) report.ratio([row, byDefault], share, [row, cheapest]);
  else report.bound([row, byDefault], "≤", FORK_DOLLARS + 0.005);
}

export async function bill(report: Report) {
  for (const each of CASES) if (!report.isQuick || each.tokens < 300_000) await price(report, each);
  report.notes.push(
    "This is a model of a provider, with Anthropic's published cache rules, four bytes a token, and $3 in, $3.75 written, $0.30 read and $15 out for a million. Nothing is timed, so there is one run.",
    "The conversation is 85 % files. Three scouts each read six 8 KB files, one a step, and answer in 400 tokens. Every request counts, from the delegating one to the master's reply to the results. A fork gets no credit for what it already knows.",
    "For the fact, which is in the dialogue, the peers use their history options and pi-dede's children search the conversation file once. Pi's example has no such option. Each ratio is to the cheapest peer, and the first limit is $0.29 to the cent.",
  );
}
