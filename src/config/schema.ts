import * as z from "zod";
import { variableFault } from "../contract/environment.ts";
import { TURN_SECONDS } from "../contract/limits.ts";
import { CONTEXT_MODES, PROFILE_NAMES, type ProfileName, THINKING_LEVELS } from "../contract/profiles.ts";
import { oneLine } from "../text/plain.ts";
import { readChildArguments } from "./child-arguments.ts";

/** A key for an error message. Someone who writes "NAME=secret" as a key must not see the secret repeated. */
export const shownKey = (key: string): string => oneLine(key.replace(/=.*/s, "=…"), 60);

function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? `unknown key "${issue.keys.slice(0, 5).map(shownKey).join('", "')}" (allowed: ${Object.keys(shape).join(", ")})`
        : undefined,
  });
}

const optional = <Type extends z.ZodType>(type: Type, description: string): z.ZodExactOptional<Type> =>
  type.exactOptional().describe(description);

const environment = z.record(z.string(), z.string()).superRefine((env, context) => {
  for (const [name, value] of Object.entries(env)) {
    const fault = variableFault(name.replace(/=.*/s, "=…"), value, "person");
    if (fault) context.addIssue(fault);
  }
});

/** One file's shape, without defaults: they apply after merging. Relative paths start at `base`. */
export function configSchema(base: string) {
  const childArguments = z.array(z.string()).transform((items, context) => {
    const read = readChildArguments(items, base);
    if (Array.isArray(read)) return read;
    context.addIssue({ code: "custom", path: [read.index], message: read.fault });
    return z.NEVER;
  });
  const profile = section({
    model: optional(z.string().trim().min(1), "The provider/model of isolated children."),
    thinking: optional(z.enum(THINKING_LEVELS), "Reasoning effort."),
    contextMode: optional(z.enum(CONTEXT_MODES), "Whether children start from the master's conversation."),
    timeoutSeconds: optional(z.int().min(TURN_SECONDS.min).max(TURN_SECONDS.max), "Deadline when a call gives none."),
    env: optional(environment, "Environment variables for children, merged by name."),
    additionalArgs: optional(childArguments, "Replaces the top-level list for this profile, even when empty."),
  }).exactOptional();
  const profiles = Object.fromEntries(PROFILE_NAMES.map((name) => [name, profile]));
  const context = section({
    forkMinTokens: optional(z.int().min(0), "A shorter conversation is not forked."),
    forkMaxContextRatio: optional(z.number().gt(0).max(1), "A fuller context window is not forked."),
  });
  return section({
    $schema: optional(z.string(), "Where editors find this schema."),
    maxConcurrent: optional(z.int().min(1).max(8), "How many children run at once."),
    multiplexer: optional(z.enum(["tmux", "zellij", "herdr"]), "Where panes open."),
    additionalArgs: optional(childArguments, "Extra Pi options for children: extensions, skills, provider and key."),
    context: optional(context, "When the auto context mode forks."),
    profiles: optional(section(profiles as Record<ProfileName, typeof profile>), "Defaults for each profile."),
  });
}

export type ConfigFile = z.output<ReturnType<typeof configSchema>>;
