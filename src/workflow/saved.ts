import { existsSync, readdirSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { readTextFile } from "../config/text-file.ts";
import { messageOf, oneLine } from "../text/plain.ts";
import { cleanSource, parseFault, parseScript } from "./parse.ts";
import { SCRIPT_LIMITS } from "./protocol.ts";

export interface Places {
  agentDir: string;
  cwd: string;
  /** The person has explicitly trusted the project. */
  trusted: boolean;
}

const SHIPPED = fileURLToPath(new URL("./shipped", import.meta.url));
// Windows treats con.js, nul.js and their like as devices.
const NAME = /^(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][\w-]{0,63}$/i;

const projectFolder = ({ cwd }: Places): string => join(cwd, ".pi", "workflows");
const personalFolder = ({ agentDir }: Places): string => join(agentDir, "workflows");
const folders = (places: Places): string[] => [
  ...(places.trusted ? [projectFolder(places)] : []),
  personalFolder(places),
  SHIPPED,
];

function fileName(name: string): string {
  if (NAME.test(name)) return `${name}.js`;
  throw new Error(`"${oneLine(name, 80)}" cannot name a workflow: use up to 64 letters, digits, "-" and "_".`);
}

const filesNamed = (name: string, places: Places): string[] =>
  folders(places)
    .map((folder) => join(folder, fileName(name)))
    .filter((file) => existsSync(file));

function readScript(file: string): string {
  try {
    return cleanSource(readTextFile(file, SCRIPT_LIMITS.sourceBytes));
  } catch (error) {
    throw new Error(`${file} cannot be read: ${messageOf(error)}.`);
  }
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).flatMap((file) => (file.endsWith(".js") ? [file.slice(0, -3)] : []));
  } catch {
    return [];
  }
}

export const listWorkflows = (places: Places): string[] =>
  [...new Set(folders(places).flatMap(namesIn))].filter((name) => NAME.test(name)).sort();

/** What the workflow of this name does, or why it cannot run. */
export function describeWorkflow(name: string, places: Places): string {
  try {
    return parseScript(readScript(filesNamed(name, places)[0] ?? name)).description || "(no description)";
  } catch (error) {
    return `It cannot run: ${parseFault(error)}`;
  }
}

/** Every workflow that a person can run, and those that wait for their trust. */
export function catalogue(places: Places): string {
  const untrusted = places.trusted ? [] : namesIn(projectFolder(places));
  return [
    "Run one with /dede run <workflow> [args]",
    ...listWorkflows(places).map((name) => `${name}\n  ${describeWorkflow(name, places)}`),
    untrusted.length > 0
      ? `Not trusted yet, in ${projectFolder(places)}: ${oneLine(untrusted.join(", "), 400)}. Trust the project with /trust.`
      : `Your own go in ${personalFolder(places)} or .pi/workflows.`,
  ].join("\n");
}

/** The source of the project's script of this name, else the person's, else the shipped one. */
export async function findWorkflow(name: string, places: Places): Promise<string> {
  const [file] = filesNamed(name, places);
  if (file) return readScript(file);
  const untrusted = join(projectFolder(places), fileName(name));
  if (existsSync(untrusted))
    throw new Error(
      `${untrusted} was not run, because this project is not trusted. The user can trust it with /trust.`,
    );
  throw new Error(`There is no workflow named "${name}". Known: ${oneLine(listWorkflows(places).join(", "), 2000)}.`);
}

/** Saves a script among the person's own and returns its path. */
export async function saveWorkflow(name: string, source: string, places: Places): Promise<string> {
  const target = join(personalFolder(places), fileName(name));
  try {
    parseScript(source);
  } catch (error) {
    throw new Error(`The script was not saved: ${parseFault(error)}`);
  }
  const text = cleanSource(source);
  const existing = filesNamed(name, places);
  for (const file of existing)
    if (readScript(file).trim() !== text.trim())
      throw new Error(`The script was not saved: ${file} is a different workflow of that name. Choose another name.`);
  if (existing.includes(target)) return target;
  await mkdir(personalFolder(places), { recursive: true });
  await writeFile(target, text, { flag: "wx" });
  return target;
}
