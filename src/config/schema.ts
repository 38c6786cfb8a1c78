import * as z from "zod";
import { variableFault } from "../contract/environment.ts";
import { TURN_SECONDS } from "../contract/limits.ts";
import { CONTEXT_MODES, THINKING_LEVELS } from "../contract/profiles.ts";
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
    model: optional(
      z.string().trim().min(1),
      "provider/id, or provider/id:level. It makes the profile isolated by default.",
    ),
    thinking: optional(z.enum(THINKING_LEVELS), "Reasoning effort."),
    contextMode: optional(z.enum(CONTEXT_MODES), "Whether children start from the master's conversation."),
    timeoutSeconds: optional(z.int().min(TURN_SECONDS.min).max(TURN_SECONDS.max), "Deadline when a call gives none."),
    worktree: optional(z.boolean(), "Whether its writers work in a private copy of the tree."),
    tools: optional(z.array(z.string().trim().min(1)), "Its tools. An extension's may be a name, or a prefix and *."),
    env: optional(environment, "Environment variables for children, merged by name."),
    additionalArgs: optional(childArguments, "Replaces the top-level list for this profile, even when empty."),
  });
  const maxCost = section({
    lane: optional(z.number().positive(), "Dollars that one lane may spend."),
    session: optional(z.number().positive(), "Dollars that all the children of a session may spend."),
  });
  const context = section({
    forkMinTokens: optional(z.int().min(0), "A shorter conversation is not forked."),
    forkMaxContextRatio: optional(z.number().gt(0).max(1), "A fuller context window is not forked."),
    forkMaxBilledTokens: optional(z.int().min(0), "The most that one rereading may be billed as, in uncached tokens."),
  });
  return section({
    $schema: optional(z.string(), "Where editors find this schema."),
    maxConcurrent: optional(z.int().min(1).max(8), "How many children run at once."),
    multiplexer: optional(z.enum(["tmux", "zellij", "herdr"]), "Where panes open."),
    additionalArgs: optional(childArguments, "Extra Pi options for children: extensions, skills, provider and key."),
    context: optional(context, "When the auto context mode forks."),
    maxCost: optional(maxCost, "Spending limits."),
    roleFolders: optional(z.array(z.string().trim().min(1)), "More folders of role files, such as .claude/agents."),
    profiles: optional(z.record(z.string(), profile), "Defaults for each profile or role."),
  });
}

export type ConfigFile = z.output<ReturnType<typeof configSchema>>;
