import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { applyEdits, findNodeAtLocation, modify, type Node, parse, parseTree, visit } from "jsonc-parser";
import { writeWholeSync } from "../storage/whole-file.ts";
import { configText } from "./read-file.ts";

/** The comma that goes with a property: the one after it, or for the last property the one before. */
function commaOf(text: string, { offset, length, parent }: Node): number | undefined {
  const commas: number[] = [];
  visit(text, { onSeparator: (separator, at) => void (separator === "," && commas.push(at)) });
  const inObject = commas.filter((at) => parent && at > parent.offset && at < parent.offset + parent.length);
  return inObject.find((at) => at >= offset + length) ?? inObject.at(-1);
}

/** The library's own removal takes the comments around a property with it, and strands a trailing comma. */
function withoutProperty(text: string, property: Node): string {
  const end = property.offset + property.length;
  const before = text.slice(0, property.offset);
  const endsItsLine = /^,?[ \t]*\r?\n/.test(text.slice(end));
  const start = (endsItsLine ? before.replace(/\r?\n[ \t]*$/, "") : before).length;
  const edits = [{ offset: start, length: end - start, content: "" }];
  const comma = commaOf(text, property);
  if (comma !== undefined) edits.push({ offset: comma, length: 1, content: "" });
  return applyEdits(text, edits);
}

function withValue(text: string, path: string[], value: string): string {
  const indent = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
  const formattingOptions = { insertSpaces: !indent.includes("\t"), tabSize: indent.length };
  // After the last property, it would come between that and its comment.
  return applyEdits(text, modify(text, path, value, { formattingOptions, getInsertionIndex: () => 0 }));
}

/** Sets or removes one profile's model, and leaves the person's other values and comments as they are. */
export function saveModel(file: string, profile: string, model: string | undefined): void {
  const text = (existsSync(file) && configText(file)) || "{}\n";
  const names = Object.keys(parse(text)?.profiles ?? {});
  const path = ["profiles", names.findLast((name) => name.toLowerCase() === profile.toLowerCase()) ?? profile, "model"];
  const root = parseTree(text);
  const property = root && findNodeAtLocation(root, path)?.parent;
  const changed = model ? withValue(text, path, model) : property && withoutProperty(text, property);
  if (!changed) return;
  mkdirSync(dirname(file), { recursive: true });
  writeWholeSync(file, changed);
}
