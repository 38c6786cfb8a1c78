import { runInNewContext } from "node:vm";
import type { TSchema } from "typebox";
import { Check, Errors } from "typebox/value";
import { messageOf, oneLine } from "../text/plain.ts";
import { withoutReasoning } from "../turn/answer.ts";

const FAULTS_SHOWN = 5;
const CHECK_MS = 1000;
const CHECKED_PER_MS = 1000;
const VALUES_WEIGHED = 1000;
const CONTEXT_CHARS = 60;
const BROKEN = { fault: "its last JSON value is broken or cut off" };

const VALUE_STARTS = [
  // A fence that promises JSON is a broken value, unless a value follows.
  /```json/,
  // A bracket that begins a line or follows a colon, or that goes on as JSON does. "[0, 1)" is neither.
  /[{[](?<=(?:^|:)[ \t]{0,40}.)(?![\w, .-]{1,20}\))/,
  /\{(?=\s*(?:["'“}/]|\w+ ?:|$))/,
  /\[(?=\s*(?:["'{[\]\d-]|true|false|null|$))(?![\w, .-]{1,20}\))/,
  // A string, number or word of JSON that ends a line, and stands alone or after a sentence.
  /(?=["\dtfn-])(?<=(?:^|:|[.!?] |\bis )[ `*]{0,8})(?:"(?=([^\n]*?(?:(?<![^\\]\\)"|(?![^\n]))))\1|-?\d[\d.e+-]*(?<!\.)|true|false|null)(?=[ `*.]{0,8}$)/,
]
  .map(({ source }) => source)
  .join("|");
const SET_APART = /(?:(?:^|\n|```json)\s*|\b(?:final|answer|correct\w*|revised)\b.{0,20}(?::|\bis) *)[`* ]*$/i;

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

/** Reads the final JSON value of an answer. An earlier one is a draft, and is never used. */
export function readStructured(answer: string, schema: object): Reading {
  const text = withoutReasoning(answer).trim();
  const whole = parse(text);
  const { final, asides } = "value" in whole ? { final: whole, asides: [] } : lastValues(text, schema);
  // An aside that fits the schema might be the answer, so it stands only if nothing else could be.
  const decide = (): Reading => {
    const [fitting, ...others] = asides.map((aside) => checked(aside, schema)).filter((aside) => "value" in aside);
    if (!fitting) return final ? checked(final, schema) : { fault: "it is not JSON" };
    return final || others.length > 0 ? { fault: "it is not clear which of its values is the answer" } : fitting;
  };
  try {
    // This is the master's thread, and only a vm timeout can interrupt a regular expression.
    return runInNewContext("decide()", { decide }, { timeout: CHECK_MS + Math.floor(text.length / CHECKED_PER_MS) });
  } catch (error) {
    const isSlow = Object(error).code === "ERR_SCRIPT_EXECUTION_TIMEOUT";
    const why = isSlow ? "checking an answer took too long. Simplify its patterns." : messageOf(error);
    throw new SchemaError(`schema cannot be used: ${why}`);
  }
}

function checked(reading: Reading, schema: object): Reading {
  if ("fault" in reading || Check(schema as TSchema, reading.value)) return reading;
  return { fault: schemaFaults(schema, reading.value) };
}

function parse(text: string): Reading {
  try {
    return { value: JSON.parse(text) };
  } catch {
    return BROKEN;
  }
}

/** Where the bracket at `start` closes. A code span or fence ends it too, and failing those the text does. */
function bracketEnd(text: string, start: number): number {
  let depth = 0;
  let inString = false;
  for (let at = start; at < text.length; at++) {
    const character = text[at];
    if (character === "\\") at++;
    else if (character === '"') inString = !inString;
    else if (inString) continue;
    else if (character === "`") return at;
    else if (character === "{" || character === "[") depth++;
    else if ((character === "}" || character === "]") && --depth === 0) return at + 1;
  }
  return text.length;
}

/** The last value that is offered as an answer, and the asides in the prose after it, such as "see [1]". */
function lastValues(text: string, schema: object): { final?: Reading; asides: Reading[] } {
  if (/:\s*(?:```\s*)?$/.test(text.slice(-CONTEXT_CHARS))) return { final: BROKEN, asides: [] };
  const spans: [start: number, end: number][] = [];
  const starts = new RegExp(VALUE_STARTS, "gm");
  for (let match = starts.exec(text); match; match = starts.exec(text)) {
    if (match[0] === "{" || match[0] === "[") starts.lastIndex = bracketEnd(text, match.index);
    spans.push([match.index, starts.lastIndex]);
  }
  const asides: Reading[] = [];
  for (const [start, end] of spans.slice(-VALUES_WEIGHED).reverse()) {
    const before = text.slice(Math.max(0, start - CONTEXT_CHARS), start);
    const value = text.slice(start, end);
    const after = text.slice(end, end + CONTEXT_CHARS);
    const isPartOfBroken = /":\s*$/.test(before) || /^\s*(?:[}\]]|,\s*(?:["{[]|$))/.test(after);
    const reading = isPartOfBroken ? BROKEN : parse(value);
    if (isOffered(before, value, after, schema)) return { final: reading, asides };
    asides.push(reading);
  }
  return { asides: spans.length > VALUES_WEIGHED ? [] : asides };
}

/** In doubt a value is offered: if it is wrong the child is asked again, whereas passing it over revives a draft. */
function isOffered(before: string, value: string, after: string, schema: { type?: unknown }): boolean {
  const isBracketed = /^[{[]/.test(value);
  const isCutOff = isBracketed && after === "" && !/[}\]]$/.test(value);
  const endsLine = /^[`*.;\s]*?(?:\n|$)/.test(after);
  if (isCutOff || value.startsWith("```") || (endsLine && SET_APART.test(before))) return true;
  if (!isBracketed) return schema.type !== "object" && schema.type !== "array";

  const inCode = /(?<!`)`$/.test(before);
  const isScrap = inCode ? value.length <= 2 : /\b(?:sources?|references?|see)\W*$/i.test(before);
  if (endsLine && !isScrap && /:[ `*]*$/.test(before)) return true;
  const key = /\{\s*["']?([^\s"':{}]+)[^:{}]{0,40}:/.exec(value.slice(0, CONTEXT_CHARS * 2))?.[1];
  if (key) return !inCode || JSON.stringify(schema).includes(`"${key}"`);
  const isList = /^\[.*[",]/s.test(value.slice(0, CONTEXT_CHARS)) && !/[\w`]$/.test(before);
  return isList && !isScrap && schema.type === "array";
}
