import { createHash } from "node:crypto";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { ImageContent, Message } from "@earendil-works/pi-ai";
import { lookupFile, lookupFolder } from "../paths.ts";
import { writeWhole } from "../whole-file.ts";

function headingOf(message: Message): string {
  if (message.role === "toolResult") return `Result of ${message.toolName}`;
  return message.role === "user" ? "User" : "Master";
}

function render(message: Message, placeImage: (image: ImageContent) => string): string {
  const blocks =
    typeof message.content === "string" ? [{ type: "text" as const, text: message.content }] : message.content;
  const parts = blocks.flatMap((block) => {
    if (block.type === "text") return block.text;
    if (block.type === "image") return `![image](${placeImage(block)})`;
    return block.type === "toolCall" ? `Calls ${block.name}: ${JSON.stringify(block.arguments)}` : [];
  });
  return [`## ${headingOf(message)}`, ...parts].join("\n\n");
}

/** Writes the master's conversation as Markdown, for children to search. A session has one such file, the latest. */
export async function writeLookupFile(sessionFolder: string, messages: readonly Message[]): Promise<void> {
  const folder = lookupFolder(sessionFolder);
  const images = new Map<string, string>();
  const placeImage = ({ data, mimeType }: ImageContent): string => {
    const name = createHash("sha256").update(data).digest("hex").slice(0, 16);
    const path = join(folder, `${name}.${/^image\/(\w+)$/.exec(mimeType)?.[1] ?? "png"}`);
    images.set(path, data);
    return path;
  };
  const sections = messages.filter(({ role }) => role !== "system").map((message) => render(message, placeImage));
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await writeWhole(lookupFile(sessionFolder), `${sections.join("\n\n")}\n`, { mode: 0o600, fsync: false });
  for (const [path, data] of images)
    await writeFile(path, data, { encoding: "base64", mode: 0o600, flag: "wx" }).catch((error) =>
      error.code === "EEXIST" ? undefined : rm(path, { force: true }),
    );
}
