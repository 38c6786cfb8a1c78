import { equal, ok } from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { barePi, byDefault, type Contender, piSubagents, rivals } from "./contenders.ts";
import { fillConversation } from "./fork.ts";
import { lanesIn, type Master, NO_CONTEXT_LIMIT, withMaster } from "./master.ts";
import { refusals } from "./refusals.ts";
import type { Report } from "./report.ts";
import { review } from "./review.ts";

const BYTES = "Added to every request, with the skill listing and no roles (bytes)";
const CONVERSATION_BYTES = 2e6;

function firstRequest(contender: Contender, roles: number) {
  const greet = async ({ pi, nextRequest }: Master) =>
    (await Promise.all([nextRequest(), pi.prompt("MASTER: hello.")]))[0];
  return withMaster(contender, greet, { roles });
}

async function requestBytes(report: Report) {
  const row = (roles: number) => `Added to that by ${roles} roles (bytes)`;
  const counts = [10, 500];
  const bare = await firstRequest(barePi, 0);
  async function measure(contender: Contender) {
    const { bytes, tools } = await firstRequest(contender, 0);
    ok(tools.length > bare.tools.length, "It declared no tool");
    const figures: Record<string, number> = { [BYTES]: bytes - bare.bytes };
    for (const roles of counts) {
      const request = await firstRequest(contender, roles);
      ok(contender !== byDefault || JSON.stringify(request.body).includes("specialist-1"), "No role was listed");
      figures[row(roles)] = request.bytes - bytes;
    }
    return figures;
  }
  await report.sample([byDefault, ...rivals], measure, 1);
  report.ratio([BYTES, byDefault], 0.5, [BYTES, piSubagents]);
  for (const roles of counts) report.bound([row(roles), byDefault], "≤", 1024);
}

async function megabytesAfter(master: Master, forks: number) {
  await fillConversation(master, CONVERSATION_BYTES);
  const { child } = master;
  master.child = (request) => (request.bytes > CONVERSATION_BYTES ? child(request) : "I lack the conversation.");
  for (let made = 0; made < forks; made += 3) {
    const { events } = await master.delegate(3, { fork: true });
    for (const lane of lanesIn(events)) equal(lane.contextMode, "fork");
  }
  await master.rest();
  return (Number.parseInt(execFileSync("du", ["-sk", master.sandbox.root], { encoding: "utf8" }), 10) * 1024) / 1e6;
}

async function disk(report: Report) {
  const forks = report.isQuick ? 6 : 180;
  const row = `Disk after ${forks} forks of a 2 MB conversation (MB)`;
  const measure = async (master: Master) => ({ [row]: await megabytesAfter(master, forks) });
  await report.sample([byDefault], (each) => withMaster(each, measure, { settings: NO_CONTEXT_LIMIT }), 1);
  report.bound([row, byDefault], "≤", 15);
}

export async function costs(report: Report) {
  for (const measure of [refusals, review, requestBytes, disk]) await measure(report);
  report.notes.push(
    "Nothing is timed, so there is one run. A command that is not refused must print what bash prints first. Disk is `du` of the whole home and temporary folder, with the master's own session. A peer whose requests do not grow with roles does not list them there.",
  );
}
