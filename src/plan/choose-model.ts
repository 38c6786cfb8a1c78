import { type Api, clampThinkingLevel, type Model } from "@earendil-works/pi-ai";
import type { ProfileConfig } from "../config/load.ts";
import { modelName, splitModel } from "../contract/identity.ts";
import type { Thinking } from "../contract/profiles.ts";
import type { Master } from "../host/master.ts";
import { oneLine } from "../text/plain.ts";
import { keyOwner } from "./choose-arguments.ts";
import type { Fault } from "./lane-plan.ts";

const CHOICES_SHOWN = 5;

/** The model that is answering the master. Behind a virtual model, that is the physical one. */
export function masterModel({ request, session }: Pick<Master, "request" | "session">): string | undefined {
  if (request?.reply) return `${request.reply.provider}/${request.reply.model}`;
  return session.model && modelName(session.model);
}

export function knownModel(name: string, { ctx, session }: Master): Model<Api> | undefined {
  // Pi also runs on an id that is not in its catalogue.
  if (session.model && modelName(session.model) === name) return session.model;
  const { provider, id } = splitModel(name);
  return name.includes("/") ? ctx.modelRegistry.find(provider, id) : undefined;
}

/** The level that the model will really use, so that the result reports the truth. */
export function supportedThinking(level: Thinking, name: string, master: Master): Thinking {
  const model = knownModel(name, master);
  return model ? clampThinkingLevel(model, level) : level;
}

function nearest(wanted: string, models: Model<Api>[]): string {
  const pairs = (text: string): string[] =>
    [...text.toLowerCase()].map((letter, at, all) => letter + (all[at + 1] ?? ""));
  const wantedPairs = new Set(pairs(wanted));
  const closeness = (name: string): number =>
    pairs(name).filter((pair) => wantedPairs.has(pair)).length - name.length / 100;
  const names = models.map(modelName).sort((a, b) => closeness(b) - closeness(a));
  return names.length > 0
    ? `Nearest usable: ${names.slice(0, CHOICES_SHOWN).join(", ")}.`
    : "No model has credentials.";
}

/** Takes `provider/id`, or an id that one usable model has. Pi's own matching is loose, and would pick another. */
export function resolveModel(name: string, master: Master, profile: ProfileConfig, fault: Fault): string | undefined {
  const registry = master.ctx.modelRegistry;
  const { provider } = splitModel(name);
  const bringsKey =
    (profile.additionalArgs.includes("--api-key") && provider === keyOwner(profile, master)) ||
    Object.keys(profile.env).some((key) => /KEY|TOKEN|CREDENTIALS|PROFILE/i.test(key));
  const isUsable = (model: Model<Api>): boolean => bringsKey || registry.hasConfiguredAuth(model);
  const exact = knownModel(name, master);
  if (exact && isUsable(exact)) return name;

  const isNamed = (model: Model<Api>): boolean =>
    [model.id, modelName(model)].some((known) => known.toLowerCase() === name.toLowerCase());
  const usable = registry.getAvailable();
  const [only, ...others] = exact ? [] : usable.filter(isNamed);
  if (only && others.length === 0) return modelName(only);
  const shown = `model "${oneLine(name, 80)}"`;
  if (only) return fault(`${shown} is ambiguous. Choose from: ${[only, ...others].map(modelName).join(", ")}.`);
  // Only the child can know the models of an extension that only the child loads. It checks before it sends.
  if (name.includes("/") && !registry.getProvider(provider) && profile.additionalArgs.includes("--extension"))
    return name;
  const cause = registry.getAll().some(isNamed) ? "has no credentials" : "is unknown";
  return fault(`${shown} ${cause}. ${nearest(name, usable)}`);
}
