import type { Config } from "../config/load.ts";
import { allProfiles, findProfile, type Profile } from "../config/profile.ts";
import { ourWord } from "../contract/aliases.ts";
import { DEFAULT_PROFILE } from "../contract/profiles.ts";
import { nearest } from "../text/nearest.ts";
import { oneLine } from "../text/plain.ts";
import type { Fault } from "./lane-plan.ts";

/** Other tools' built-in agents. Each becomes one that only reads, since a guess must not give more power. */
const OTHER_NAMES = new Map([
  ["explore", "scout"],
  ["explorer", "scout"],
  ["code-reviewer", "reviewer"],
  ["general-purpose", DEFAULT_PROFILE],
  ["general", DEFAULT_PROFILE],
]);
const CHOICES_SHOWN = 5;

export function chooseProfile(name: string, config: Config, fault: Fault): Profile | undefined {
  const word = ourWord(name);
  const found =
    findProfile(config, name) ?? findProfile(config, word) ?? findProfile(config, OTHER_NAMES.get(word) ?? "");
  if (found) return found;
  const descriptions = new Map(allProfiles(config).map((each) => [each.name, oneLine(each.description, 80)]));
  const choices = nearest(name, [...descriptions.keys()], CHOICES_SHOWN).map(
    (each) => `${each} (${descriptions.get(each)})`,
  );
  return fault(`there is no profile "${oneLine(name, 64)}". Nearest: ${choices.join(", ")}.`);
}
