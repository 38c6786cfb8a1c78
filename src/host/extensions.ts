import type { Extension } from "@earendil-works/pi-coding-agent";
import { DELEGATE_TOOL } from "../contract/call.ts";
import { canWrite } from "../contract/profiles.ts";
import type { Master } from "./master.ts";

/** The master's extensions, without this one and Pi's own. */
export function otherExtensions({ session }: Master): Extension[] {
  const { extensions } = session.resourceLoader.getExtensions();
  return extensions.filter(({ path, tools }) => !tools.has(DELEGATE_TOOL) && !path.startsWith("builtin:"));
}

/** A program that embeds Pi passed it as a function, so there is no file for a child to load. */
export const isInline = ({ path }: Extension): boolean => path.startsWith("<");

/** Loaded with `-e`, so a child would not find it by itself. */
export const isExplicit = (extension: Extension): boolean =>
  extension.sourceInfo.scope === "temporary" && !isInline(extension);

export const handles = (extension: Extension, event: string): boolean => Boolean(extension.handlers.get(event)?.length);

/** The flags of these extensions that the master was given. */
export function flagsOf({ session }: Master, extensions: Extension[]): [name: string, value: boolean | string][] {
  const { flagValues } = session.resourceLoader.getExtensions().runtime;
  return extensions
    .flatMap(({ flags }) => [...flags.values()])
    .flatMap(({ name, default: usual }) => {
      const value = flagValues.get(name);
      return value === undefined || value === usual ? [] : [[name, value]];
    });
}

/** A guard that a person has switched on or off, such as a plan mode, keeps that in its latest session entry. */
export function guardState(master: Master, tools: readonly string[]): { customType: string; data?: unknown }[] {
  // A mode also steers the model, and a child that cannot write is better off without that.
  if (!canWrite(tools)) return [];
  if (!otherExtensions(master).some((extension) => handles(extension, "tool_call"))) return [];
  const entries = master.session.sessionManager.getBranch().filter((entry) => entry.type === "custom");
  return [...new Map(entries.map(({ customType, data }) => [customType, { customType, data }])).values()];
}
