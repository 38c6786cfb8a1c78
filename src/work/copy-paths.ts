import { join, relative, resolve, sep } from "node:path";
import { isFileWriter, isGrant, isShell } from "../contract/profiles.ts";
import { shellWord } from "../text/plain.ts";
import type { ToolCall } from "../turn/child.ts";
import type { Site } from "./site.ts";
import { fileNamed, isInside } from "./workplace.ts";

type Input = ToolCall["input"];

/** These hold what goes into a file, where a path is just text. */
const CONTENTS = ["content", "edits", "oldText", "newText"];

const naming = (folder: string): RegExp => new RegExp(`(?<![\\w./-])${folder.replace(/\W/g, "\\$&")}(?![\\w.-])`, "g");

function moved(input: Input, from: string, to: string): Input {
  const move = (key: string, value: unknown): unknown =>
    typeof value === "string" && !CONTENTS.includes(key)
      ? value.replace(naming(from), () => to)
      : structuredClone(value);
  return Object.fromEntries(Object.entries(input).map(([key, value]) => [key, move(key, value)]));
}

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

  inCopy(path: string): string {
    const { tree } = this.#site;
    return isInside(tree, path) && !isInside(this.top, path) ? join(this.top, relative(tree, path)) : path;
  }

  /** A guard's rules are about the project's paths. */
  forGuards(input: Input): Input {
    return moved(input, this.top, this.#site.tree);
  }

  /** What a guard left alone stays as the child wrote it. */
  fromGuards(written: Input, judged: Input): Input {
    const [shown, back] = [this.forGuards(written), moved(judged, this.#site.tree, this.top)];
    return Object.fromEntries(
      Object.entries(judged).map(([key, value]) => [key, value === shown[key] ? written[key] : back[key]]),
    );
  }

  /** An extension's tool may work in the master's folder, whatever its context says. */
  forMastersTool({ name, input }: ToolCall): Input {
    if (name === "bash") return { ...input, command: `cd ${shellWord(this.cwd)} || exit; ${input.command}` };
    const placed = isGrant(name) ? moved(input, this.#site.tree, this.top) : input;
    const path = placed.path ?? (isGrant(name) ? undefined : ".");
    const isLocal = typeof path === "string" && !/^(~|\w+:\/\/)/.test(path);
    return isLocal ? { ...placed, path: resolve(this.cwd, path) } : placed;
  }

  refusal({ name, input }: ToolCall): string | undefined {
    const { tree } = this.#site;
    const advice = `You work in a private copy of it, at ${this.top}. Use relative paths.`;
    const file = isFileWriter(name) ? fileNamed(input.path, this.cwd) : undefined;
    if (file && this.inCopy(file) !== file) return `${file} is in the user's own tree. ${advice}`;
    const command = isShell(name) ? `${input.command}`.replaceAll(this.top, "") : "";
    if (naming(tree).test(command)) return `The command names ${tree}, the user's own tree. ${advice}`;
  }
}
