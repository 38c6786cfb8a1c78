import { editsFiles, hidesFailure, isSearch, outlineOf } from "../contract/commands.ts";
import { decisiveCommands, lastCheck } from "../contract/lane-result.ts";
import { isFileWriter, isShell } from "../contract/profiles.ts";
import type { Command, TurnReport } from "../contract/result.ts";
import { oneLine } from "../text/plain.ts";
import type { EventOf } from "./child.ts";
import { describeToolCall } from "./wording.ts";

export const ACTIVITY_KEPT = 30;
const COMMANDS_KEPT = 4;
const COMMAND_CHARS = 190;
const REFUSALS_KEPT = 3;

type Facts = Pick<
  TurnReport,
  | "toolCalls"
  | "activity"
  | "filesTouched"
  | "lastCommand"
  | "runningCommand"
  | "commands"
  | "changedAfterLastCommand"
  | "refusedCalls"
  | "refusals"
>;

/** The latest few. The decisive ones stay among them, however much the child has run since. */
function withCommand(commands: readonly Command[], command: Command): Command[] {
  const all = [...commands, command];
  const decisive = decisiveCommands(all);
  return all.filter((each, index) => index >= all.length - COMMANDS_KEPT || decisive.includes(each));
}

/** These arguments are not validated yet. */
const wholeCommand = ({ args: { command } }: EventOf<"tool_start">): string =>
  typeof command === "string" ? command : JSON.stringify(command ?? null);

function commandOf(call: EventOf<"tool_start">): string {
  const whole = wholeCommand(call);
  // A long command's check comes last, after its scripts and texts.
  const text = whole.length > COMMAND_CHARS ? outlineOf(whole) : whole;
  // A line break parts two commands, which a space would not.
  const line = text.trim().replace(/(?<![\\&|;\s])\s*\n/g, "; ");
  return oneLine(line.length > COMMAND_CHARS ? `${line.slice(0, 60)}…; ${line.slice(-120)}` : line);
}

/** An exit code does not always mean what it seems to. */
function judged(command: string, outcome: string): Pick<Command, "outcome" | "ok"> {
  if (outcome === "exit 0" && hidesFailure(command)) return { outcome: "exit code hidden", ok: false };
  if (outcome === "exit 1" && isSearch(command)) return { outcome: "no match", ok: true };
  return { outcome, ok: outcome === "exit 0" };
}

/** What a turn's tool calls did, from their events. */
export class ToolFacts {
  readonly facts: Facts = { toolCalls: 0, activity: [], filesTouched: [] };
  readonly #tools: readonly string[];
  readonly #running = new Map<string, EventOf<"tool_start"> & { isRefused?: boolean }>();
  readonly #files = new Set<string>();

  /** `tools` leaves out the shell-free search, whose commands are no checks. */
  constructor(tools: readonly string[]) {
    this.#tools = tools;
  }

  start(call: EventOf<"tool_start">): void {
    const { facts } = this;
    this.#running.set(call.id, { ...call });
    facts.toolCalls++;
    facts.activity = [...facts.activity, describeToolCall(call.name, call.args)].slice(-ACTIVITY_KEPT);
    if (isShell(call.name)) facts.lastCommand = commandOf(call);
  }

  refuse({ id, why }: EventOf<"refused">): void {
    const { facts } = this;
    const call = this.#running.get(id);
    if (!call || call.isRefused) return;
    call.isRefused = true;
    facts.refusedCalls = (facts.refusedCalls ?? 0) + 1;
    const refusal = `${oneLine(describeToolCall(call.name, call.args), 80)}: ${oneLine(why, 100)}`;
    facts.refusals = [...(facts.refusals ?? []), refusal].slice(-REFUSALS_KEPT);
  }

  end({ id, failed, outcome }: EventOf<"tool_end">): void {
    const { facts } = this;
    const call = this.#running.get(id);
    this.#running.delete(id);
    if (!call) return;
    if (isFileWriter(call.name) && !failed) {
      if (!this.#files.has(String(call.args.path))) facts.filesTouched = [...this.#files.add(String(call.args.path))];
      if (facts.commands) facts.changedAfterLastCommand = true;
    }
    const said = call.isRefused ? "refused" : (outcome ?? (failed ? "failed" : "exit 0"));
    this.#addCommand(call, said);
  }

  /** Call before aborting, because the abort ends the command. */
  noteUnfinished(): void {
    for (const call of this.#running.values()) {
      if (!isShell(call.name)) continue;
      this.facts.runningCommand = commandOf(call);
      this.#addCommand(call, "unfinished");
      this.#running.delete(call.id);
    }
  }

  #addCommand(call: EventOf<"tool_start">, outcome: string): void {
    if (!isShell(call.name) || !this.#tools.includes(call.name)) return;
    const { facts } = this;
    const command = { command: commandOf(call), ...judged(wholeCommand(call), outcome) };
    facts.commands = withCommand(facts.commands ?? [], command);
    if (lastCheck(facts.commands) === command) delete facts.changedAfterLastCommand;
    else if (outcome === "exit 0" && editsFiles(wholeCommand(call))) facts.changedAfterLastCommand = true;
  }
}
