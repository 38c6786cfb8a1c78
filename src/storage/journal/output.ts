import { createHash } from "node:crypto";
import { lstatSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Completion } from "./records.ts";

type Output = NonNullable<Completion["output"]>;

const OUTPUT_BYTES = 1024 * 1024;

export const outputFile = (folder: string, eventId: string): string => join(folder, "outputs", `${eventId}.md`);
const stagingFile = (folder: string): string => join(folder, "output.md");
const sha256Of = (bytes: Buffer): string => createHash("sha256").update(bytes).digest("hex");

/** A child with a shell can reach these files, so they are looked at before they are read. */
function readBounded(file: string): Buffer {
  const stats = lstatSync(file);
  if (!stats.isFile() || stats.nlink > 1) throw new Error(`${file} is a link, or not a plain file`);
  if (stats.size > OUTPUT_BYTES) throw new Error(`${file} is ${stats.size} bytes; the limit is ${OUTPUT_BYTES}`);
  return readFileSync(file);
}

export const clearStaging = (folder: string): void => rmSync(stagingFile(folder), { force: true });

export function stage(folder: string, text: string): void {
  // Writing to it in place would follow a link.
  clearStaging(folder);
  writeFileSync(stagingFile(folder), text, { mode: 0o600, flag: "wx" });
}

/** What the open turn has said so far. */
export function stagedText(folder: string): string {
  try {
    return readBounded(stagingFile(folder)).toString();
  } catch {
    return "";
  }
}

/** Writes an answer to a file that never changes. */
export function saveOutput(folder: string, eventId: string, answer: string): Output {
  const bytes = Buffer.from(answer);
  if (bytes.length > OUTPUT_BYTES) throw new Error(`the answer is ${bytes.length} bytes; the limit is ${OUTPUT_BYTES}`);
  mkdirSync(join(folder, "outputs"), { recursive: true, mode: 0o700 });
  writeFileSync(outputFile(folder, eventId), bytes, { mode: 0o600, flag: "wx" });
  return { size: bytes.length, sha256: sha256Of(bytes) };
}

export function readOutput(folder: string, eventId: string, { size, sha256 }: Output): string {
  const file = outputFile(folder, eventId);
  const bytes = readBounded(file);
  if (bytes.length !== size || sha256Of(bytes) !== sha256) throw new Error(`${file} has changed since it was saved`);
  return bytes.toString();
}
