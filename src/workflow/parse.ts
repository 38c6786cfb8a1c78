import { runInNewContext, Script } from "node:vm";
import { messageOf, oneLine } from "../text/plain.ts";
import { type Program, SCRIPT_LIMITS } from "./protocol.ts";

const META_START = /^[ \t]*export(?=\s+const\s+meta\s*=)/m;
const META_RULE = 'A script starts with `export const meta = { name: "...", description: "..." }`, in plain literals.';
const GAP = /\s+|\/\/.*|\/\*[\s\S]*?\*\//;
const QUOTED = /"(?:[^"\\]|\\[\s\S])*"|'(?:[^'\\]|\\[\s\S])*'|`(?:[^`\\$]|\\[\s\S]|\$(?!\{))*`/;
const BARE = /[{}[\],:]|[\w$]+(?=\s*:)|-?[\d.]+|true|false|null/;

export class ParseError extends Error {
  readonly line: number;

  constructor(message: string, line: number) {
    super(message);
    this.line = line;
  }
}

/** Without a byte-order mark or carriage returns. */
export const cleanSource = (source: string): string => source.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");

const lineAt = (source: string, index: number): number => source.slice(0, index).split("\n").length;

/** The top-level strings of the object at `start`. It is read, not run, because this is the master's thread. */
function literalStrings(source: string, start: number): Map<string, string> {
  const tokens = new RegExp(`${GAP.source}|(${QUOTED.source})|(${BARE.source})`, "gy");
  const strings = new Map<string, string>();
  const seen: string[] = [];
  let depth = 0;
  for (const [, quoted, bare] of source.slice(start).matchAll(tokens)) {
    if (quoted && depth === 1 && seen.at(-1) === ":")
      strings.set(seen.at(-2)?.replace(/["']/g, "") ?? "", runInNewContext(quoted));
    if (bare === "{" || bare === "[") depth++;
    if ((bare === "}" || bare === "]") && --depth === 0) return strings;
    if (quoted ?? bare) seen.push(quoted ?? bare ?? "");
  }
  return new Map();
}

/** Checks a script without running any of it. Throws a `ParseError` where the fault has a line. */
export function parseScript(text: string): Program {
  const bytes = Buffer.byteLength(text);
  if (bytes > SCRIPT_LIMITS.sourceBytes)
    throw new Error(`The script is ${bytes} bytes; the limit is ${SCRIPT_LIMITS.sourceBytes}.`);
  const source = cleanSource(text);
  const start = source.search(META_START);
  if (start < 0) throw new ParseError(META_RULE, 1);
  const code = `(async () => {"use strict";${source.replace(META_START, "")}\n})`;
  try {
    new Script(code, { filename: "script" });
  } catch (error) {
    const line = Number(/^script:(\d+)/.exec((error as Error).stack ?? "")?.[1] ?? 1);
    // An unclosed bracket is noticed only in the wrapper's last line.
    const last = lineAt(source, source.trimEnd().length);
    const message = line > last ? "The script ends with something left open" : messageOf(error);
    throw new ParseError(`SyntaxError: ${message}`, Math.min(line, last));
  }
  const meta = literalStrings(source, source.indexOf("=", start) + 1);
  const name = oneLine(meta.get("name") ?? "", 64);
  if (name === "") throw new ParseError(META_RULE, lineAt(source, start));
  return { name, description: oneLine(meta.get("description") ?? "", 300), code };
}

export const parseFault = (error: unknown): string =>
  error instanceof ParseError ? `line ${error.line}: ${error.message}` : messageOf(error);
