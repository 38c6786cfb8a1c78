import type { Identity } from "../contract/identity.ts";
import { ANSWER_WORDS } from "../contract/limits.ts";
import { BUILT_IN_PROFILES } from "../contract/profiles.ts";

const ALONE = "no one will answer questions";
const ATTENDED = "a person may be watching and may write to you, but do not wait for one";

/** A child's standing instructions. */
export function roleOf({ profile, role, systemPrompt }: Identity, isInPane: boolean): string {
  const contract = `A master agent has given you one bounded assignment. Stay inside its scope, and stop as soon as it is met. You cannot delegate, and ${isInPane ? ATTENDED : ALONE}. Only your final message goes back: put the conclusion first, keep it within ${ANSWER_WORDS} words, and say plainly what you could not check or finish.`;
  return [role ?? BUILT_IN_PROFILES.get(profile)?.text, contract, systemPrompt].filter(Boolean).join("\n\n");
}
