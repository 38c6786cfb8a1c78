import { TEXT_BYTES } from "./limits.ts";

export type Fields = Record<string, unknown>;

const PLACEHOLDER = /^(none|null|undefined|n\/a|default|inherit)$/i;
/** In these, a word such as "none" is what the model meant to say. */
const PROSE = new Set(["id", "duty", ...Object.keys(TEXT_BYTES)]);

export const isFields = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Models sometimes send a list or an object as JSON text. */
export function unwrapJson(value: unknown): unknown {
  if (typeof value !== "string") return value;
  try {
    return JSON.parse(value);
  } catch {
    return value;
  }
}

export function isBlank(value: unknown, depth = 0): boolean {
  if (typeof value === "string") return value.trim() === "";
  if (typeof value === "object" && value !== null)
    return depth < 4 && Object.values(value).every((item) => isBlank(item, depth + 1));
  return value === undefined || value === null || value === 0;
}

/** Narrower than a blank, because an empty list may mean "no tools". */
export const isUnset = (value: unknown): boolean => value === undefined || value === null || value === "";

export const isNo = (value: unknown): boolean =>
  value === false || (typeof value === "string" && value.trim().toLowerCase() === "none");

/** Whether a model only filled the field because it was there. */
export function isFiller(key: string, value: unknown): boolean {
  if (key === "env" && isFields(value)) return Object.keys(value).every((name) => name.trim() === "");
  if (PROSE.has(key) || typeof value !== "string") return value === false || isBlank(value);
  return PLACEHOLDER.test(value.trim()) || isBlank(unwrapJson(value));
}
