import { readFile, stat } from "node:fs/promises";
import { type ParseErrorCode, parse, printParseErrorCode, visit } from "jsonc-parser";
import { messageOf } from "../text/plain.ts";
import { type ConfigFile, configSchema, shownKey } from "./schema.ts";

const MAX_KIB = 256;
const MAX_FAULTS = 10;

async function readText(path: string): Promise<string> {
  // Opening a named pipe would block, so look first.
  const stats = await stat(path);
  if (!stats.isFile()) throw new Error("not a regular file");
  if (stats.size > MAX_KIB * 1024) throw new Error(`larger than ${MAX_KIB} KiB`);
  return new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path));
}

function causeOf(code: ParseErrorCode, text: string, offset: number): string {
  if (/^[\]}]/.test(text.slice(offset)) && text.slice(0, offset).trimEnd().endsWith(",")) return "trailing comma";
  const name = printParseErrorCode(code);
  return name === "InvalidCommentToken" ? "comments are not allowed" : name.replace(/\B[A-Z]/g, " $&").toLowerCase();
}

/** The first place where the text is not JSON, or where parsing would drop a value in silence. */
function syntaxFault(text: string): string | undefined {
  const openObjects: Set<string>[] = [];
  let fault: string | undefined;
  const note = (line: number, column: number, what: string): void => {
    fault ??= `${line + 1}:${column + 1}: ${what}`;
  };
  visit(
    text,
    {
      onObjectBegin: () => void openObjects.push(new Set()),
      onObjectEnd: () => void openObjects.pop(),
      onObjectProperty(key, _offset, _length, line, column) {
        if (key === "__proto__") note(line, column, `"${key}" cannot be a key`);
        if (openObjects.at(-1)?.has(key)) note(line, column, `duplicate key "${shownKey(key)}"`);
        openObjects.at(-1)?.add(key);
      },
      onError(code, offset, _length, line, column) {
        if (!fault) note(line, column, `not valid JSON (${causeOf(code, text, offset)})`);
      },
    },
    { disallowComments: true },
  );
  return fault;
}

function placed(path: PropertyKey[], message: string): string {
  const place = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${shownKey(String(key))}`)).join("");
  return `${place.slice(1) || "top level"}: ${message}`;
}

/** Throws an error that names the file and the place, and quotes no value. */
export async function readConfigFile(path: string, base: string): Promise<ConfigFile> {
  let fault: string | undefined;
  try {
    const text = await readText(path);
    if (!text.trim()) return {};
    fault = syntaxFault(text);
    if (!fault) {
      const { data, error } = configSchema(base).safeParse(parse(text));
      if (data) return data;
      const faults = error.issues.slice(0, MAX_FAULTS).map((issue) => placed(issue.path, issue.message));
      fault = ` ${faults.join("; ")}`;
    }
  } catch (error) {
    fault = ` ${messageOf(error)}`;
  }
  throw new Error(`${path}:${fault}`);
}
