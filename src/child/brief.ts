import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { callableTools, type Identity, type Pin, type Search } from "../contract/identity.ts";
import { ANSWER_WORDS } from "../contract/limits.ts";
import { PROFILES, type Thinking } from "../contract/profiles.ts";

/** All that a child is told before its task. */
export interface Brief {
  name: string;
  model: string;
  thinking: Thinking;
  tools: string[];
  search?: Search | undefined;
  role: string;
  pin?: Pin | undefined;
  secrets: string[];
  /** Session entries for the person's guards to find when they start. */
  guardState: { customType: string; data?: unknown }[];
  /** The time at which to keep the session file, if it is among the project's. */
  sessionTimeMs?: number;
}

export function roleOf({ profile, systemPrompt }: Pick<Identity, "profile" | "systemPrompt">): string {
  const contract = `A master agent has given you one bounded assignment. Stay inside its scope, and stop as soon as it is met. You cannot delegate, and no one will answer questions. Only your final message goes back: put the conclusion first, keep it within ${ANSWER_WORDS} words, and say plainly what you could not check or finish.`;
  return [PROFILES[profile].role, contract, systemPrompt].filter(Boolean).join("\n\n");
}

/** What must not be quoted back in an error. */
export function secretsOf({ env, additionalArgs }: Identity): string[] {
  return [...Object.values(env), ...additionalArgs.filter((_, index) => additionalArgs[index - 1] === "--api-key")];
}

export function briefOf(id: string, identity: Identity, guardState: Brief["guardState"]): Brief {
  const { model, thinking, search, pin } = identity;
  const tools = callableTools(identity);
  return {
    name: `dede: ${id}`,
    model,
    thinking,
    tools,
    search,
    role: roleOf(identity),
    pin,
    secrets: secretsOf(identity),
    guardState,
  };
}

export const briefFile = (folder: string): string => join(folder, "brief.json");

export function writeBrief(folder: string, brief: Brief): void {
  writeFileSync(briefFile(folder), JSON.stringify(brief), { mode: 0o600 });
}

export const readBrief = (folder: string): Brief => JSON.parse(readFileSync(briefFile(folder), "utf8"));
