// Plain JavaScript, because Pi's TypeScript loader does not reach a worker and Node strips no types in node_modules.
import { format, types } from "node:util";
import { runInContext } from "node:vm";
import { parentPort, workerData } from "node:worker_threads";
import { diffParts } from "./diff-parts.js";
import { createRealm } from "./script-realm.js";

/** @import { FromScript, Note, Program, Question, Reply, ScriptError, ScriptJob } from "./protocol.ts" */
/** @typedef {(previous: unknown, item: unknown, index: number) => unknown} Stage */
/** @typedef {{ value: unknown, report?: string | undefined }} Outcome */

const TEXT_CHARS = 2000;
const PART_BYTES = 40_000;
const SCRIPT_FRAME = /^ +at .*?<workflow:(.*)>:(\d+):\d+\)?$/m;
const port = /** @type {import("node:worker_threads").MessagePort} */ (parentPort);

/** @param {FromScript} message @returns {void} */
const send = (message) => port.postMessage(message);

/** @param {unknown} thrown @returns {ScriptError} */
function describe(thrown) {
  if (!types.isNativeError(thrown)) return { message: format("The script threw %O", thrown).slice(0, TEXT_CHARS) };
  const imported = "code" in thrown && String(thrown.code).startsWith("ERR_VM_DYNAMIC_IMPORT");
  const message = imported ? "A workflow cannot import anything." : String(thrown).replace(/^Error: /, "");
  const [, script, line] = SCRIPT_FRAME.exec(String(thrown.stack)) ?? [];
  return { message: message.slice(0, TEXT_CHARS), ...(line && { line: Number(line) }), ...(script && { script }) };
}

/** Mends what JSON would silently turn into `{}`. @param {string} _key @param {unknown} value @returns {unknown} */
function plainValue(_key, value) {
  if (types.isPromise(value)) throw new Error("The returned value holds a promise: await it first.");
  if (types.isMap(value) || types.isSet(value)) return [...value];
  return typeof value === "bigint" ? String(value) : value;
}

/** The same data, made of the script's own objects. @param {typeof globalThis} global @param {unknown} value @returns {unknown} */
const inRealm = (global, value) => (value === undefined ? undefined : global.JSON.parse(JSON.stringify(value)));

/** The line to the master. Every limit is applied at this end, so that a flood never reaches it. */
class Master {
  /** @type {Map<number, (reply: Reply) => void>} */
  waiting = new Map();
  /** Of the agent with each label that finished last. @type {Map<unknown, Reply["facts"]>} */
  facts = new Map();
  counts = { agent: 0, changes: 0, workflow: 0, log: 0, phase: 0 };
  asked = 0;
  spent = 0;

  /** @param {ScriptJob} job */
  constructor(job) {
    this.job = job;
    port.on("message", (/** @type {Reply} */ reply) => {
      this.spent = reply.spent;
      if (reply.facts) this.facts.set(reply.facts.label, reply.facts);
      this.waiting.get(reply.id)?.(reply);
      this.waiting.delete(reply.id);
      if (this.waiting.size === 0) port.unref();
    });
    // With no reply due, the thread runs dry, which is how a script that can never go on is noticed.
    port.unref();
  }

  /** @param {Note["type"]} type @param {unknown[]} values @returns {void} */
  note(type, values) {
    const over = ++this.counts[type] - this.job.limits.notes;
    if (over <= 0) send({ type, text: format(...values).slice(0, TEXT_CHARS) });
    if (over === 1) send({ type: "log", text: `Too many calls of ${type}(); the rest are dropped.` });
  }

  /** @param {Question} question @param {typeof globalThis} global @returns {Promise<unknown>} */
  ask(question, global) {
    const { agents, callChars } = this.job.limits;
    const call = `${question.type}()`;
    const json = JSON.stringify(question);
    if (json.length > callChars) throw new global.Error(`${call} was given over ${callChars} characters.`);
    if (++this.counts[question.type] > agents) throw new global.Error(`A run may call ${call} ${agents} times.`);
    const id = ++this.asked;
    // Made now, while the script's line is on the stack.
    const failure = new global.Error();
    port.ref();
    send({ ...JSON.parse(json), id });
    return new global.Promise((resolve, reject) =>
      this.waiting.set(id, ({ value = null, error }) =>
        error === undefined
          ? resolve(inRealm(global, value))
          : reject(Object.assign(failure, { message: `${call}: ${error}` })),
      ),
    );
  }
}

/** @param {Master} master @param {Program} program @param {unknown} args @param {boolean} nested @returns {Promise<Outcome>} */
async function run(master, program, args, nested) {
  const { context, global } = createRealm();
  const total = master.job.budget;
  /** @type {string | undefined} */
  let report;
  /** @type {Outcome | undefined} */
  let called;
  /** @param {unknown} list @param {string} usage @returns {unknown[]} */
  const listOf = (list, usage) => {
    if (!Array.isArray(list)) throw new global.TypeError(`Call it as ${usage}.`);
    return list;
  };
  /** @type {(...values: unknown[]) => void} */
  const log = (...values) => master.note("log", values);
  Object.assign(context, {
    args: inRealm(global, args),
    budget: Object.freeze({
      total,
      spent: () => master.spent,
      remaining: () => Math.max(0, (total ?? Infinity) - master.spent),
    }),
    log,
    console: { log, info: log, warn: log, error: log },
    /** @type {(title: unknown) => void} */
    phase: (title) => master.note("phase", [title]),
    /** @type {(prompt: unknown, options?: unknown) => Promise<unknown>} */
    agent: (prompt, options) => master.ask({ type: "agent", prompt, options }, global),
    /** @type {(label: unknown) => unknown} */
    facts: (label) => {
      if (master.facts.has(label)) return inRealm(global, master.facts.get(label));
      throw new global.Error(`facts(): no agent with the label ${JSON.stringify(label)} has finished.`);
    },
    /** @type {(options?: unknown) => Promise<unknown>} */
    changes: (options) => master.ask({ type: "changes", options }, global),
    /** @type {(files: unknown, bytes?: unknown) => unknown} */
    diffParts: (files, bytes) => {
      const list = /** @type {Parameters<typeof diffParts>[0]} */ (listOf(files, "diffParts((await changes()).files)"));
      return inRealm(global, diffParts(list, Number(bytes) || PART_BYTES));
    },
    /** @type {(text: unknown) => void} */
    report: (text) => {
      if (typeof text !== "string") throw new global.TypeError("Call it as report(markdown).");
      report = text;
    },
    /** @type {(thunks: unknown) => Promise<unknown[]>} */
    parallel: (thunks) =>
      global.Promise.all(
        listOf(thunks, "parallel([() => ..., ...])").map((thunk) => (typeof thunk === "function" ? thunk() : thunk)),
      ),
    /** @type {(items: unknown, ...stages: Stage[]) => Promise<unknown[]>} */
    pipeline: (items, ...stages) =>
      global.Promise.all(
        listOf(
          stages.every((stage) => typeof stage === "function") && items,
          "pipeline(list, (previous, item, index) => ..., ...)",
        ).map(async (item, index) => {
          let previous = item;
          for (const stage of stages) previous = await stage(previous, item, index);
          return previous;
        }),
      ),
    /** @type {(name: unknown, innerArgs?: unknown) => Promise<unknown>} */
    workflow: async (name, innerArgs) => {
      if (nested) throw new global.Error("workflow() goes only one level deep.");
      const inner = await master.ask({ type: "workflow", name: String(name) }, global);
      called = await run(master, /** @type {Program} */ (inner), innerArgs, true);
      return called.value;
    },
  });
  const value = await runInContext(program.code, context, { filename: `<workflow:${nested ? program.name : ""}>` })();
  // A script that only passes on another's value passes on its report too.
  return { value, report: report ?? (value === called?.value ? called?.report : undefined) };
}

/** @param {ScriptJob} job @returns {Promise<void>} */
async function main(job) {
  const { value: result, report } = await run(new Master(job), job.program, job.args, false);
  const value = typeof result === "string" ? result : (JSON.stringify(result, plainValue, 2) ?? "");
  const length = value.length + (report?.length ?? 0);
  if (length > job.limits.valueChars)
    throw new Error(`The script returned ${length} characters; the limit is ${job.limits.valueChars}.`);
  send({ type: "returned", value, report });
}

// The master heeds only the first ending. A rejection of main() arrives here too.
process.on("unhandledRejection", (thrown) => send({ type: "failed", error: describe(thrown) }));
process.once("beforeExit", () =>
  send({ type: "failed", error: { message: "The script awaits something that can never settle." } }),
);
void main(workerData);
