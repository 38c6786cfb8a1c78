import { runInNewContext } from "node:vm";
import type { TSchema } from "typebox";
import { Errors } from "typebox/value";
import { messageOf, oneLine } from "../text/plain.ts";

const FAULTS_SHOWN = 5;
const CHECK_MS = 1000;

type Reading = { value: unknown } | { fault: string };

/** The script's fault, which no other answer would mend. */
export class SchemaError extends Error {}

/** What is wrong with `value` by a plain JSON Schema; empty when nothing is. */
export function schemaFaults(schema: object, value: unknown): string {
  return Errors(schema as TSchema, value)
    .slice(0, FAULTS_SHOWN)
    .map(({ instancePath, message }) => oneLine(`${instancePath.slice(1) || "the value"} ${message}`))
    .join("; ");
}

export const schemaInstruction = (schema: object): string =>
  `A program reads your final message, so the word limit and any headings asked for do not apply. It must be only one complete JSON value, with no other text, that fits this JSON Schema:\n${JSON.stringify(schema)}`;

/** Reads an answer that is JSON, or that holds it in a code fence. */
export function readStructured(answer: string, schema: object): Reading {
  try {
    // This is the master's thread, and only a vm timeout can interrupt a regular expression.
    return runInNewContext("read()", { read: () => firstFit(answer, schema) }, { timeout: CHECK_MS });
  } catch (error) {
    const isSlow = Object(error).code === "ERR_SCRIPT_EXECUTION_TIMEOUT";
    const why = isSlow ? "checking an answer took too long. Simplify its patterns." : messageOf(error);
    throw new SchemaError(`schema cannot be used: ${why}`);
  }
}

function firstFit(answer: string, schema: object): Reading {
  // A closing fence ends its line, which backticks inside a JSON string cannot do.
  const fenced = [...answer.matchAll(/^ *```\w*\s([\s\S]*?)``` *$/gm)].map(([, body = ""]) => body);
  let fault = "it is not JSON";
  for (const text of [answer, ...fenced]) {
    let value: unknown;
    try {
      value = JSON.parse(text);
    } catch {
      continue;
    }
    fault = schemaFaults(schema, value);
    if (fault === "") return { value };
  }
  return { fault };
}
