import { existsSync, readdirSync } from "node:fs";
import { mkdir, readFile, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { oneLine } from "../text/plain.ts";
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

async function readScript(file: string): Promise<string> {
  const stats = await stat(file);
  if (!stats.isFile()) throw new Error(`${file} is not a file.`);
  if (stats.size > SCRIPT_LIMITS.sourceBytes)
    throw new Error(`${file} is ${stats.size} bytes; the limit is ${SCRIPT_LIMITS.sourceBytes}.`);
  return cleanSource(await readFile(file, "utf8"));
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
    if ((await readScript(file)).trim() !== text.trim())
      throw new Error(`The script was not saved: ${file} is a different workflow of that name. Choose another name.`);
  if (existing.includes(target)) return target;
  await mkdir(personalFolder(places), { recursive: true });
  await writeFile(target, text, { flag: "wx" });
  return target;
}
