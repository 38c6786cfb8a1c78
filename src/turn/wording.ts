import { counted, oneLine } from "../text/plain.ts";

/** A tool call as a person would say it: `read src/a.ts`, `bash npm test`. */
export function describeToolCall(name: string, args: Record<string, unknown>): string {
  const named = [args.command, args.pattern, args.path, args.query, args.url].filter(
    (value) => typeof value === "string",
  );
  const said = named.join(" ");
  // A reviewer's `git` takes a whole command, which begins with the same word.
  return oneLine(name === "git" && said.startsWith("git ") ? said : `${name} ${said}`.trimEnd(), 300);
}

/** Providers wrap their sentence in JSON, as in `400 {"error":{"message":"..."}}`. */
export function providerSentence(error: string): string {
  const start = error.indexOf("{");
  try {
    const body = JSON.parse(error.slice(start, error.lastIndexOf("}") + 1));
    const sentence: unknown = body.error?.message ?? body.message ?? body.error ?? body.detail;
    if (typeof sentence === "string") return `${error.slice(0, start)}${sentence}`;
  } catch {
    // It was not JSON, so it is a sentence already.
  }
  return error || "no reason given";
}

export const unreadSentence = (count: number): string =>
  count > 0 ? ` ${counted(count, "message")} to it went unread.` : "";
