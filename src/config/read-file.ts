import { parse, printParseErrorCode, visit } from "jsonc-parser";
import { messageOf } from "../text/plain.ts";
import { type ConfigFile, configSchema, shownKey } from "./schema.ts";
import { readTextFile } from "./text-file.ts";

const CONFIG_BYTES = 256 * 1024;
/** Comments are allowed too, as in Pi's own models.json. */
const DIALECT = { allowTrailingComma: true };
const MAX_FAULTS = 10;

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
      onError(code, _offset, _length, line, column) {
        const words = printParseErrorCode(code).replace(/\B[A-Z]/g, " $&");
        note(line, column, `not valid JSON (${words.toLowerCase()})`);
      },
    },
    { ...DIALECT, allowEmptyContent: true },
  );
  return fault;
}

function placed(path: PropertyKey[], message: string): string {
  const place = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${shownKey(String(key))}`)).join("");
  return `${place.slice(1) || "top level"}: ${message}`;
}

export function configText(path: string): string {
  try {
    return readTextFile(path, CONFIG_BYTES);
  } catch (error) {
    throw new Error(`${path}: ${messageOf(error)}`);
  }
}

/** Throws an error that names the file and the place, and quotes no value. */
export function readConfigFile(path: string, base: string): ConfigFile {
  const text = configText(path);
  const fault = syntaxFault(text);
  if (fault) throw new Error(`${path}:${fault}`);
  const value: unknown = parse(text, [], DIALECT);
  const { data, error } = configSchema(base).safeParse(value === undefined ? {} : value);
  if (data) return data;
  const faults = error.issues.slice(0, MAX_FAULTS).map((issue) => placed(issue.path, issue.message));
  throw new Error(`${path}: ${faults.join("; ")}`);
}
