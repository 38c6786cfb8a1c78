import type { TSchema } from "typebox";
import { Errors } from "typebox/value";
import { oneLine } from "../contract/text.ts";

const FAULTS_SHOWN = 5;

/** What is wrong with `value` by a plain JSON Schema; empty when nothing is. */
export function schemaFaults(schema: object, value: unknown): string {
  return Errors(schema as TSchema, value)
    .slice(0, FAULTS_SHOWN)
    .map(({ instancePath, message }) => oneLine(`${instancePath.slice(1) || "the value"} ${message}`))
    .join("; ");
}

export const schemaInstruction = (schema: object): string =>
  `Your final message must be only one JSON value, with no other text, that fits this JSON Schema:\n${JSON.stringify(schema)}`;

/** Reads an answer that is JSON, or that holds it in a code fence. */
export function readStructured(answer: string, schema: object): { value: unknown } | { fault: string } {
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
