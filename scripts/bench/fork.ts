import type { ModelRequest } from "../harness/model.ts";
import { ours, piSubagents, tintinweb } from "./contenders.ts";
import { isFromChild, type Master, withMaster } from "./master.ts";
import type { Report } from "./report.ts";

const KEPT = "Master's 200 KB prefix that a read-only fork keeps (%)";
const AFTER = "Sent after the kept part, task included (bytes)";

/** Grows the master's conversation by this much, in turns of at most 1 MB. */
export async function fillConversation({ pi }: Master, bytes: number) {
  const line = "The quick brown fox jumps over the lazy dog again\n";
  for (let left = bytes; left > 0; left -= 1e6)
    await pi.prompt(`MASTER: ${line.repeat(Math.min(left, 1e6) / line.length)}`);
}

/** A request in the order that a provider caches it, without the cache marker, which moves on every turn. */
function promptOf({ body: { tools, system, messages } }: ModelRequest) {
  const unmarked = (key: string, value: unknown) => {
    if (key === "cache_control") return undefined;
    return key === "content" && typeof value === "string" ? [{ type: "text", text: value }] : value;
  };
  return Buffer.from([tools, system, ...messages].map((part) => JSON.stringify(part, unmarked)).join(""));
}

async function compare(master: Master) {
  await fillConversation(master, 200_000);
  const requests: ModelRequest[] = [];
  const { script } = master.model;
  master.model.script = (request) => {
    requests.push(request);
    return script(request);
  };
  await master.delegate(1, { fork: true });
  const parent = promptOf(requests[0] as ModelRequest);
  const child = promptOf(requests.find(isFromChild) as ModelRequest);
  let kept = 0;
  while (kept < parent.length && parent[kept] === child[kept]) kept++;
  return { [KEPT]: (100 * kept) / parent.length, [AFTER]: child.length - kept };
}

export async function fork(report: Report) {
  await report.sample([piSubagents, tintinweb, ...ours], (contender) => withMaster(contender, compare), 1);
  for (const contender of ours) {
    report.bound([KEPT, contender], "=", 100);
    report.bound([AFTER, contender], "≤", 3000);
  }
  report.notes.push(
    "One run, since nothing here is timed. This is equality of the requests, not a provider's cache hit, on a model that cannot take new tools in mid-conversation. Pi's example cannot fork.",
  );
}
