import { homedir } from "node:os";
import { join, relative, resolve, sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isInside, naming } from "../changes/paths.ts";
import { isFileWriter, isGrant, isShell } from "../contract/profiles.ts";
import { shellWord } from "../text/plain.ts";
import type { ToolCall } from "../turn/child.ts";
import { fileNamed, filesNamedBy } from "./files.ts";
import type { Site } from "./site.ts";

type Input = ToolCall["input"];

/** These hold what goes into a file, where a path is just text. */
const CONTENTS = ["content", "oldText", "newText"];
const PATH_KEY = /^(file_?)?paths?$|^(files?|cwd|dir|directory)$/i;
const HOME = /(~|\$HOME|\$\{HOME\})(?=\/)/g;

/** A copy of a tool's input, with each text in it changed. The items of a list go by the list's key. */
function mapTexts(input: Input, change: (text: string, key: string) => string): Input {
  const map = (value: unknown, key: string): unknown => {
    if (typeof value === "string") return CONTENTS.includes(key) ? value : change(value, key);
    if (Array.isArray(value)) return value.map((item) => map(item, key));
    return typeof value === "object" && value !== null ? mapTexts(value as Input, change) : value;
  };
  return Object.fromEntries(Object.entries(input).map(([key, value]) => [key, map(value, key)]));
}

const moved = (input: Input, from: string, to: string): Input =>
  mapTexts(input, (text) => text.replace(naming(from), () => to));

/** Translates between a private copy and the person's tree, and keeps the copy's child out of that tree. */
export class CopyPaths {
  readonly top: string;
  readonly cwd: string;
  readonly #site: Site;

  constructor(site: Site, copy: string) {
    this.#site = site;
    this.top = join(fileNamed(copy, sep), "tree");
    this.cwd = join(this.top, relative(site.tree, site.cwd));
  }

  /** What its child must know. */
  introduction(): string {
    const place = `You work in a private copy of the user's tree, at ${this.cwd}. Use paths relative to it. Its HEAD is a commit of their uncommitted work: do not revert it or leave it. When you answer, your changes are merged into their tree.`;
    const active = process.env.VIRTUAL_ENV && fileNamed(process.env.VIRTUAL_ENV, sep);
    if (!active || !this.#isPersons(active)) return place;
    const activate = shellWord(join(this.inCopy(active), "bin/activate"));
    return `${place} The Python on PATH runs the user's code, not yours, so begin each command with: . ${activate};`;
  }

  inCopy(path: string): string {
    return this.#isPersons(path) ? join(this.top, relative(this.#site.tree, path)) : path;
  }

  /** A guard's rules are about the project's paths. */
  forGuards(input: Input): Input {
    return moved(input, this.top, this.#site.tree);
  }

  /** What a guard left alone stays as the child wrote it. */
  fromGuards(written: Input, judged: Input): Input {
    const [shown, back] = [this.forGuards(written), this.#intoCopy(judged)];
    const kept = (key: string): unknown => (isDeepStrictEqual(judged[key], shown[key]) ? written[key] : back[key]);
    return Object.fromEntries(Object.keys(judged).map((key) => [key, kept(key)]));
  }

  /** An extension's tool may work in the master's folder, whatever its context says. */
  forMastersTool({ name, input }: ToolCall): Input {
    if (name === "bash") return { ...input, command: `cd ${shellWord(this.cwd)} || exit; ${input.command}` };
    const placed = isGrant(name) ? this.#intoCopy(input) : { ...input, path: input.path ?? "." };
    const isLocalPath = (text: string, key: string): boolean => PATH_KEY.test(key) && !/^(~|\w+:\/\/)/.test(text);
    return mapTexts(placed, (text, key) => (isLocalPath(text, key) ? resolve(this.cwd, text) : text));
  }

  refusal(call: ToolCall): string | undefined {
    const { name, input } = call;
    const { tree } = this.#site;
    const advice = `You work in a private copy of it, at ${this.top}. Use relative paths.`;
    // Some versions of Pi drop an "@" before a path.
    const spellings = isFileWriter(name) ? [`${input.path}`, `${input.path}`.replace(/^@/, "")] : [];
    const file = spellings.map((path) => fileNamed(path, this.cwd)).find((each) => this.#isPersons(each));
    if (file) return `${file} is in the user's own tree. ${advice}`;
    if (!isShell(name)) return undefined;
    const command = `${input.command}`.replace(HOME, homedir).replaceAll(this.top, "");
    // A link may lead there too. From a copy inside that tree, so would each "../" in a script's text.
    const reached = isInside(tree, this.top) ? [] : filesNamedBy(call, this.cwd);
    if (naming(tree).test(command) || reached.some((each) => this.#isPersons(each)))
      return `The command names ${tree}, the user's own tree. ${advice}`;
  }

  /** The copy itself lies inside the person's tree when that is their home folder. */
  #isPersons(path: string): boolean {
    return isInside(this.#site.tree, path) && !isInside(this.top, path);
  }

  #intoCopy(input: Input): Input {
    return moved(this.forGuards(input), this.#site.tree, this.top);
  }
}
