import type { FullReply, Reply, Script } from "../../scripts/harness/model.ts";
import type { LaneResult } from "../../src/contract/result.ts";
import { gate, use } from "./children.ts";
import { dede } from "./deliveries.ts";
import { Folder } from "./repositories.ts";
import { deliveryTo } from "./runtimes.ts";
import { goalOf, type World } from "./world.ts";

type Step = Reply | Script;
type Outcome = LaneResult & { text: string };

export const personOf = ({ sandbox }: World): Folder => new Folder(sandbox.project, sandbox.env);

export const bash = (command: string): FullReply => use("bash", { command });
export const read = (path: string): FullReply => use("read", { path });
export const write = (path: string, content: string): FullReply => use("write", { path, content });
/** Replaces one of `lines`. */
export const edit = (path: string, line: number, text: string): FullReply =>
  use("edit", { path, edits: [{ oldText: `line number ${line}\n`, newText: `${text}\n` }] });
/** The same through the shell, in a way that macOS has too. */
export const sed = (path: string, line: number, text: string): FullReply =>
  bash(`sed -i.old 's/^line number ${line}$/${text}/' ${path} && rm ${path}.old`);

/** A step that first lets something else happen. */
export const after =
  (meanwhile: () => unknown, reply: Reply = "Done."): Script =>
  async () => {
    await meanwhile();
    return reply;
  };

const plays = new Map<string, Step[]>();

/** The children's model. Each takes the steps that `worker` was given, and then says "Done." */
export const playing: Script = (request) => {
  const step = plays.get(goalOf(request).split("\n")[0] ?? "")?.[request.toolResults.length] ?? "Done.";
  return typeof step === "function" ? step(request) : step;
};

export function worker(id: string, steps: Step[], more: object = {}) {
  const goal = `Do job ${plays.size}`;
  plays.set(goal, steps);
  const start = "continueFrom" in more || "startFrom" in more ? {} : { profile: "worker", contextMode: "isolated" };
  return { id, goal, ...start, ...more };
}

/** Runs one lane, in the master's process unless the call says otherwise, and waits for its result however it comes. */
export async function work(world: World, lane: object, call: object = {}): Promise<Outcome> {
  const from = world.pi.events.length;
  const result = await world.delegate(lane, { runtime: "in-process", ...call });
  const { text, results } = result.status === "running" ? await deliveryTo(world, from) : result;
  if (!results) throw new Error(text);
  return { ...results[0], text };
}

/** Starts a background lane and holds it after `steps`. `finish` lets it take the `later` ones. */
export async function hold(world: World, id: string, steps: Step[], [next, ...later]: Reply[], more = {}, call = {}) {
  const held = gate(next);
  const lane = worker(id, [...steps, held.step, ...later], more);
  const { isError, text } = await world.delegate(lane, { runtime: "in-process", background: true, ...call });
  if (isError) throw new Error(text);
  await held.reached;
  return {
    release: held.open,
    async finish(): Promise<Outcome> {
      const delivery = deliveryTo(world, world.pi.events.length);
      held.open();
      const { text, results } = await delivery;
      return { ...results[0], text };
    },
  };
}

/** Runs `/dede undo`, answers its question if there is one, and gives that and what it said. */
export async function undo(world: World, name: string, confirmed = true): Promise<string> {
  const { pi } = world;
  const asked = pi.waitFor((event) => event.type === "extension_ui_request" && event.method === "confirm");
  const said = dede(world, `undo ${name}`);
  const first = await Promise.race([asked, said]);
  if (typeof first === "string") return first;
  pi.answer({ type: "extension_ui_response", id: first.id, confirmed });
  return [first.title, first.message, await said].join("\n");
}

/** The lines that a diff adds and removes. */
export const changedLines = (diff: string): string[] => diff.match(/^[+-](?![+-]{2} ).*/gm) ?? [];
