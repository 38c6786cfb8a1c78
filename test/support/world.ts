import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { type FullReply, type ModelRequest, type Reply, type Script, startModel } from "../../scripts/harness/model.ts";
import { type Pi, type PiEvent, type PiOptions, startPi } from "../../scripts/harness/pi.ts";
import { createSandbox, type SandboxOptions } from "../../scripts/harness/sandbox.ts";
import type { RunDetails } from "../../src/contract/result.ts";

export interface WorldOptions extends Omit<SandboxOptions, "model">, PiOptions {
  /** Answers the children. By default each says "Answer to: <goal>". */
  child?: Script;
  /** The global pi-dede.json. */
  config?: object;
  /** Extensions that Pi discovers, as source by file name. */
  installed?: Record<string, string>;
}

export interface ToolResult extends RunDetails {
  text: string;
  isError: boolean;
}

export const goalOf = ({ lastUser }: ModelRequest): string => lastUser.split("Your goal:\n").at(-1) ?? "";
export const isFromMaster = ({ lastUser }: ModelRequest): boolean => /^(MASTER|Background results)/.test(lastUser);
/** An extension that gives RPC mode the TUI's /reload, as `/reload-now`. */
export const RELOAD_COMMAND = `export default (pi) => pi.registerCommand("reload-now", { handler: (_, ctx) => ctx.reload() });`;
export const never = new Promise<never>(() => {});

export function toolResultsIn(events: PiEvent[]): ToolResult[] {
  return events.flatMap((event) => {
    if (event.type !== "message_end" || event.message.role !== "toolResult") return [];
    const { content, details, isError } = event.message;
    return {
      ...(details as RunDetails),
      isError,
      text: content.map((part) => ("text" in part ? part.text : "")).join(""),
    };
  });
}

/** A real master with this package, in a sandbox, before a scripted model. It is cleared away when the test ends. */
export async function startWorld(options: WorldOptions = {}) {
  const world = await createWorld(options);
  onTestFinished(world.close);
  return world;
}

/** One world for the tests of a file or a `describe`, which get it by calling the result. */
export function shareWorld(options: WorldOptions = {}): () => World {
  let world: World;
  beforeAll(async () => {
    world = await createWorld(options);
  });
  afterAll(() => world?.close());
  return () => world;
}

/** The exit of a process that is not our child sends no event, so this asks until it is so. */
export async function expectNothingLeft({ strays, sandbox }: World) {
  await expect.poll(() => [...strays(), ...sandbox.tempFiles()], { timeout: 20_000 }).toEqual([]);
}

/** Close it yourself. */
export async function createWorld(options: WorldOptions = {}) {
  const model = await startModel((request) =>
    isFromMaster(request) ? (world.masterReplies.shift() ?? "Noted.") : world.child(request),
  );
  const sandbox = await createSandbox({ ...options, model });
  if (options.config) sandbox.write(join(sandbox.agentDir, "pi-dede.json"), JSON.stringify(options.config));
  for (const [name, source] of Object.entries(options.installed ?? {}))
    sandbox.write(join(sandbox.agentDir, "extensions", name), source);

  const world = {
    model,
    sandbox,
    pi: undefined as unknown as Pi,
    child: options.child ?? (((request) => `Answer to: ${goalOf(request)}`) as Script),
    /** What the master's model says next, in order. After these it says "Noted." */
    masterReplies: [] as (Reply | Promise<Reply>)[],
    childRequests: () => model.requests.filter((request) => !isFromMaster(request)),
    masterRequests: () => model.requests.filter(isFromMaster),
    /** The sandbox's processes but for the master. */
    strays: () => sandbox.processes().filter(({ pid }) => pid !== world.pi.pid),
    /** Starts another master in the same sandbox, as `world.pi`. */
    async start(more: PiOptions = {}) {
      world.pi = await startPi(sandbox, { ...options, ...more });
      return world.pi;
    },
    /** Has the master make these tool calls in one reply, and gives their results once it has settled. */
    async turn(reply: FullReply, said = "") {
      world.masterReplies.push(reply);
      return toolResultsIn(await world.pi.prompt(`MASTER ${said}`));
    },
    async call(name: string, args: unknown, more: FullReply = {}) {
      return (await world.turn({ ...more, calls: [{ name, args }] }))[0] as ToolResult;
    },
    /** `lanes` is one lane or several. `call` holds the call's other fields. */
    delegate(lanes: object | object[], call: object = {}, more: FullReply = {}) {
      return world.call("dede_delegate", { ...call, objective: "Test", agents: [lanes].flat() }, more);
    },
    async close() {
      await sandbox.remove();
      await model.close();
    },
  };
  await world.start();
  return world;
}

export type World = Awaited<ReturnType<typeof createWorld>>;
