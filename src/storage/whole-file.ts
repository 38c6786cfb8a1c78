import { writeFileSync } from "node:fs";
import writeFileAtomic from "write-file-atomic";

type Options = Pick<writeFileAtomic.Options, "mode" | "fsync">;

/** The library makes one write, and takes a short one on a full disk for the whole. Node's own goes on, or throws. */
const withRoomFor = (text: string, options: Options): writeFileAtomic.Options => ({
  ...options,
  tmpfileCreated: (draft) => writeFileSync(draft, text),
});

/** Replaces a file with all of the text, or fails and leaves it as it was. */
export const writeWhole = (file: string, text: string, options: Options = {}): Promise<void> =>
  writeFileAtomic(file, text, withRoomFor(text, options));

export const writeWholeSync = (file: string, text: string, options: Options = {}): void =>
  writeFileAtomic.sync(file, text, withRoomFor(text, options));
