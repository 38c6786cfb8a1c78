import { homedir } from "node:os";
import { resolve } from "node:path";

const SHORT_FLAGS = new Map([
  ["-e", "--extension"],
  ["-ne", "--no-extensions"],
  ["-ns", "--no-skills"],
  ["-nc", "--no-context-files"],
]);
const PATH_FLAGS = ["--extension", "--skill"];
const VALUE_FLAGS = [...PATH_FLAGS, "--provider", "--api-key"];
const SWITCHES = ["--no-extensions", "--no-skills", "--no-context-files"];
const ALLOWED = `allowed: -e/${[...VALUE_FLAGS, ...SWITCHES].join(", ")}`;
const NOT_A_PATH = /^((npm|git|github|builtin):|[a-z][a-z+]+:\/\/)/;

function absolute(source: string, base: string): string {
  if (NOT_A_PATH.test(source)) return source;
  return /^~($|[/\\])/.test(source) ? resolve(homedir(), source.slice(2)) : resolve(base, source);
}

/**
 * Gives long flags, separate values (Pi does not read `--flag=value`) and absolute paths.
 * A fault quotes nothing but a flag's name, since any other item may be a key.
 */
export function readChildArguments(items: string[], base: string): string[] | { index: number; fault: string } {
  const args: string[] = [];
  for (let index = 0; index < items.length; index++) {
    const [, written = "", attached] = /^(--[a-z-]{1,32}|-[a-z]{1,3})(?:=(.*))?$/s.exec(items[index] ?? "") ?? [];
    const flag = SHORT_FLAGS.get(written) ?? written;
    if (!flag) return { index, fault: `expected one option, with any value as the next item (${ALLOWED})` };
    if (SWITCHES.includes(flag)) {
      if (attached !== undefined) return { index, fault: `${written} takes no value` };
      args.push(flag);
    } else if (VALUE_FLAGS.includes(flag)) {
      const value = attached ?? items[index + 1];
      if (!value?.trim() || (!attached && value.startsWith("-"))) return { index, fault: `${written} needs a value` };
      if (value.includes("\0")) return { index, fault: `the value of ${written} holds a NUL character` };
      args.push(flag, PATH_FLAGS.includes(flag) ? absolute(value.trim(), base) : value);
      if (attached === undefined) index++;
    } else return { index, fault: `${written} is not supported (${ALLOWED})` };
  }
  return args;
}
