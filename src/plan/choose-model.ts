import { type Api, clampThinkingLevel, type Model } from "@earendil-works/pi-ai";
import { allProfiles, type Profile } from "../config/profile.ts";
import { modelName, splitModel } from "../contract/identity.ts";
import { THINKING_LEVELS, type Thinking } from "../contract/profiles.ts";
import type { Master } from "../host/master.ts";
import { nearest } from "../text/nearest.ts";
import { oneLine } from "../text/plain.ts";
import { type Credentials, keyOwner } from "./choose-arguments.ts";
import type { Fault, Planning } from "./lane-plan.ts";

export interface ModelChoice {
  /** `provider/id` */
  model: string;
  /** From a name that ends in `:level`. */
  thinking?: Thinking;
  note?: string;
}

const CHOICES_SHOWN = 5;

/** The model that is answering the master. Behind a virtual model, that is the physical one. */
export function masterModel({ request, session }: Pick<Master, "request" | "session">): string | undefined {
  if (request?.reply) return `${request.reply.provider}/${request.reply.model}`;
  return session.model && modelName(session.model);
}

/** The level that the model will really use, so that the result reports the truth. */
export function supportedThinking(level: Thinking, name: string, master: Master): Thinking {
  const model = master.findModel(name);
  return model ? clampThinkingLevel(model, level) : level;
}

/** A model's own id may end in what looks like a level, as `name:high` does on some routers. */
export function withoutLevel(name: string, master: Master): ModelChoice {
  const thinking = THINKING_LEVELS.find((level) => name.toLowerCase().endsWith(`:${level}`));
  return thinking && !master.findModel(name)
    ? { model: name.slice(0, -thinking.length - 1), thinking }
    : { model: name };
}

/** Takes `provider/id`, or an id that one usable model has. Pi's own matching is loose, and would pick another. */
export function resolveModel(
  written: string,
  master: Master,
  profile: Credentials,
  fault: Fault,
): ModelChoice | undefined {
  const { model: name, ...level } = withoutLevel(written, master);
  const registry = master.ctx.modelRegistry;
  const { provider } = splitModel(name);
  const bringsKey =
    (profile.additionalArgs.includes("--api-key") && provider === keyOwner(profile, master)) ||
    Object.keys(profile.env).some((key) => /KEY|TOKEN|CREDENTIALS|PROFILE/i.test(key));
  const exact = master.findModel(name);
  if (exact && (bringsKey || registry.hasConfiguredAuth(exact))) return { model: name, ...level };

  const isNamed = (model: Model<Api>): boolean =>
    [model.id, modelName(model)].some((known) => known.toLowerCase() === name.toLowerCase());
  const usable = registry.getAvailable();
  const [only, ...others] = exact ? [] : usable.filter(isNamed).map(modelName);
  if (only && others.length === 0) return { model: only, ...level };
  const shown = `model "${oneLine(name, 80)}"`;
  if (only) return fault(`${shown} is ambiguous. Choose from: ${[only, ...others].join(", ")}.`);
  // Only the child can know the models of an extension that only the child loads. It checks before it sends.
  if (name.includes("/") && !registry.getProvider(provider) && profile.additionalArgs.includes("--extension"))
    return { model: name, ...level };
  const cause = registry.getAll().some(isNamed) ? "has no credentials" : "is unknown";
  const choices = nearest(name, usable.map(modelName), CHOICES_SHOWN).join(", ");
  return fault(`${shown} ${cause}. ${choices ? `Nearest usable: ${choices}.` : "No model has credentials."}`);
}

/** The model that a lane names. If the person has limited Pi's models, it must be one of those or a configured one. */
export function laneModel(
  written: string,
  profile: Credentials,
  planning: Planning,
  fault: Fault,
): ModelChoice | undefined {
  const { master, config } = planning;
  const choice = resolveModel(written, master, profile, fault);
  const scoped = master.session.scopedModels.map(({ model }) => modelName(model));
  if (!choice || scoped.length === 0 || scoped.includes(choice.model)) return choice;
  const configured = allProfiles(config).map((each) => profileModel(each, master, () => undefined)?.model);
  const allowed = new Set([...scoped, masterModel(master), ...configured].filter((name) => name !== undefined));
  if (allowed.has(choice.model)) return choice;
  const choices = nearest(choice.model, [...allowed], 2 * CHOICES_SHOWN).join(", ");
  return fault(`model "${choice.model}" is not among those that the user has enabled. Choose from: ${choices}.`);
}

/** Other tools' role files say `sonnet` for the newest model of that name, which we seek at the master's provider. */
function modelByAlias(written: string, inherited: string, master: Master): ModelChoice {
  const { model: alias, ...level } = withoutLevel(written, master);
  const { provider } = splitModel(inherited);
  const ids = master.ctx.modelRegistry
    .getAvailable()
    .flatMap((model) =>
      model.provider === provider && model.id.toLowerCase().includes(alias.toLowerCase()) ? model.id : [],
    );
  // A date would count as a very high version.
  const version = (id: string): string => (id.replace(/-?\d{8}/, "").match(/\d+/g) ?? []).join(".");
  const [newest] = ids.sort(
    (a, b) => version(b).localeCompare(version(a), "en", { numeric: true }) || a.length - b.length,
  );
  if (newest) return { model: `${provider}/${newest}`, ...level };
  return {
    model: inherited,
    note: `Its role's model "${oneLine(alias, 80)}" is not usable here, so it has the master's.`,
  };
}

/** The profile's model, else the master's. */
export function profileModel(profile: Profile, master: Master, fault: Fault): ModelChoice | undefined {
  const { model: written, isModelLoose } = profile;
  if (written && !isModelLoose) return resolveModel(written, master, profile, (why) => fault(`the configured ${why}`));
  const inherited = masterModel(master) ?? fault("the master has no model. Give one.");
  if (!inherited || !written) return inherited ? { model: inherited } : undefined;
  const exact = (name: string): ModelChoice | undefined => resolveModel(name, master, profile, () => undefined);
  const atMasters = `${splitModel(inherited).provider}/${written}`;
  return exact(written.includes("/") ? written : atMasters) ?? modelByAlias(written, inherited, master);
}
