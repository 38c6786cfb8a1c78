import { QUOTED, readWords, type Word } from "./words.ts";

export type Command = { words: Word[]; stdout: "kept" | "dropped"; stderr: "kept" | "dropped" | "merged" };
/** A pipeline, and the operator that joins it to the one before. */
export type Step<Stage = Command> = { after: string; pipeline: Stage[] };

const TOKEN = new RegExp(
  [
    /[ \t]+|\\\n|#[^\n]*/.source,
    /(?<redirect>2>&1|[12&]?>>?[ \t]*\/dev\/null)(?![^ \t\n|&;])/.source,
    /(?<operator>&&|\|\||[|;\n])/.source,
    `(?!\\d+[<>])(?<word>(?:${QUOTED.source}|[^ \\t\\n'"\\\\|&;<>()])+)`,
    /\d*(?<other>[&<>]+|.)/.source,
  ].join("|"),
  "gs",
);

export function parseSteps(line: string): Step[] {
  if (line.includes("\0")) throw new Error("The command holds a NUL character.");
  const steps: Step[] = [];
  let after = ";";
  let command: Command | undefined;
  for (const { groups: { redirect, operator, word, other } = {} } of line.matchAll(TOKEN)) {
    if (other && /['"\\]/.test(other)) throw new Error("A quote or escape is left open.");
    if (other) throw new Error(`The shell operator ${other} is not available.`);
    if (word || redirect) {
      if (!command) {
        command = { words: [], stdout: "kept", stderr: "kept" };
        if (after === "|") steps.at(-1)?.pipeline.push(command);
        else steps.push({ after, pipeline: [command] });
      }
      if (word) command.words.push(...readWords(word));
      if (redirect) applyRedirect(command, redirect);
    } else if (operator && command) {
      after = operator === "\n" ? ";" : operator;
      command = undefined;
    } else if (operator && operator !== "\n") throw new Error(`A command is missing before ${operator}.`);
  }
  if (!command && after !== ";") throw new Error(`A command is missing after ${after}.`);
  if (steps.length === 0) throw new Error("The command is empty.");
  return steps;
}

function applyRedirect(command: Command, redirect: string): void {
  if (redirect === "2>&1") command.stderr = command.stdout === "dropped" ? "dropped" : "merged";
  else if (/^[2&]/.test(redirect)) command.stderr = "dropped";
  if (!redirect.startsWith("2")) command.stdout = "dropped";
}
