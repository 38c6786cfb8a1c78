import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { LaneResult } from "../../src/contract/result.ts";
import type { ModelRequest } from "../harness/model.ts";
import { answerOf, FAILING, type Lane } from "./jobs.ts";
import { PASSWORD, resultOf, type Stage } from "./stage.ts";

const short = (text = "") => JSON.stringify(text.slice(0, 300));

function repeats(earlier: ModelRequest, later: ModelRequest): boolean {
  const head = ({ system, body, messages }: ModelRequest) => [
    system,
    body.tools,
    messages.slice(0, earlier.messages.length),
  ];
  return isDeepStrictEqual(head(earlier), head(later));
}

/** What the model and the disk saw of a lane, whatever pi-dede says of it. */
export function* workFaults(lane: Lane, { requests, tree }: Stage, asked: ModelRequest, heard: ModelRequest) {
  const own = requests.get(lane.id) ?? [];
  const last = own.at(-1);
  if (!heard.messages.some(({ text }) => text.includes(answerOf(lane))))
    yield `the master got no answer, but ${short(heard.messages.at(-1)?.text)}`;
  if (!last) return;
  if (own.length !== lane.steps.length + 1) yield `it sent ${own.length} requests for ${lane.steps.length} steps`;
  for (const [at, { name, gives }] of lane.steps.entries()) {
    const result = resultOf(last, lane, at);
    if (!result?.text.includes(gives) || (result.isError && !gives)) yield `${name} gave ${short(result?.text)}`;
  }
  for (const [path, text] of Object.entries(lane.writes)) {
    const file = join(tree, path);
    if (!existsSync(file) || readFileSync(file, "utf8") !== text) yield `${path} is not as it was written`;
  }
  if (lane.kind === "fork") {
    if (!own.every((request) => repeats(asked, request))) yield "its requests do not begin as the master's did";
  } else if (own.some(({ body }) => JSON.stringify(body).includes(PASSWORD))) yield "it was sent the master's text";
}

export function* resultFaults(lane: Lane, result: LaneResult | undefined, runtime: string, isRemote: boolean) {
  if (!result) return;
  if (result.status !== "succeeded") yield `it ended as ${result.status}: ${result.errorMessage}`;
  if (result.runtime !== runtime) yield `it ran as ${result.runtime}, not as ${runtime}. ${result.notes.join(" ")}`;
  const changed = result.changes?.files.map(({ path }) => path) ?? [];
  if (isRemote && lane.kind === "worker") {
    if (!result.unmeasured?.includes(`${lane.id}.txt`)) yield "its writing on the other machine is not mentioned";
  } else if (!isDeepStrictEqual(changed.toSorted(), Object.keys(lane.writes).toSorted()))
    yield `it is said to have changed [${changed}]`;
  const failing = result.commands?.find(({ command }) => command.endsWith(FAILING));
  if (failing && failing.outcome !== "exit 2") yield `its failing command is said to be "${failing.outcome}"`;
}
