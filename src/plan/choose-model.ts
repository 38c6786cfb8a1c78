import { clampThinkingLevel } from "@earendil-works/pi-ai";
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

const usableModels = ({ ctx }: Master): string[] => ctx.modelRegistry.getAvailable().map(modelName);

function bringsKey(profile: Credentials, provider: string, master: Master): boolean {
  if (profile.additionalArgs.includes("--api-key") && provider === keyOwner(profile, master)) return true;
  return Object.keys(profile.env).some((key) => /KEY|TOKEN|CREDENTIALS|PROFILE/i.test(key));
}

const isCalled = (model: string, name: string): boolean =>
  [model, splitModel(model).id].some((known) => known.toLowerCase() === name.toLowerCase());

/** The usable models that `provider/id`, or an id alone, can mean. Pi's own matching is loose, and would pick others. */
function modelsCalled(name: string, master: Master, profile: Credentials): string[] {
  const registry = master.ctx.modelRegistry;
  const { provider } = splitModel(name);
  const exact = master.findModel(name);
  if (exact && (registry.hasConfiguredAuth(exact) || bringsKey(profile, provider, master))) return [name];
  const matches = exact ? [] : usableModels(master).filter((model) => isCalled(model, name));
  // Only the child can know the models of an extension that only the child loads. It checks before it sends.
  const isChilds =
    name.includes("/") && !registry.getProvider(provider) && profile.additionalArgs.includes("--extension");
  return matches.length === 0 && isChilds ? [name] : matches;
}

/** With `enabled`, the model must be one of those. */
export function resolveModel(
  written: string,
  master: Master,
  profile: Credentials,
  fault: Fault,
  enabled?: string[],
): ModelChoice | undefined {
  const { model: name, ...level } = withoutLevel(written, master);
  const usable = modelsCalled(name, master, profile);
  const matches = usable.filter((model) => !enabled || enabled.includes(model));
  const [only] = matches;
  if (only && matches.length === 1) return { model: only, ...level };

  const shown = `model "${oneLine(name, 80)}"`;
  if (only) return fault(`${shown} is ambiguous. Choose from: ${matches.join(", ")}.`);
  const choices = nearest(name, enabled ?? usableModels(master), CHOICES_SHOWN).join(", ");
  const advice = choices ? `Nearest usable: ${choices}.` : "No model has credentials.";
  if (usable.length > 0) return fault(`${shown} is not among those that the user has enabled. ${advice}`);
  const isKnown = master.ctx.modelRegistry.getAll().some((model) => isCalled(modelName(model), name));
  return fault(`${shown} ${isKnown ? "has no credentials" : "is unknown"}. ${advice}`);
}

/** If the person has limited Pi's models: those, the master's own and the configured ones. */
function enabledModels({ master, config }: Planning): string[] | undefined {
  const scoped = master.session.scopedModels.map(({ model }) => modelName(model));
  if (scoped.length === 0) return undefined;
  const oneForEachModel = new Map(allProfiles(config).map((profile) => [profile.model, profile]));
  const configured = [...oneForEachModel.values()].map((each) => profileModel(each, master, () => undefined)?.model);
  return [...new Set([...scoped, masterModel(master), ...configured])].filter((name) => name !== undefined);
}

/** The model that a lane names. */
export function laneModel(
  written: string,
  profile: Credentials,
  planning: Planning,
  fault: Fault,
): ModelChoice | undefined {
  return resolveModel(written, planning.master, profile, fault, enabledModels(planning));
}

/** Other tools' role files say `sonnet` for the newest model of that name. */
function newestCalled(alias: string, provider: string, master: Master): string | undefined {
  const ids = master.ctx.modelRegistry
    .getAvailable()
    .filter((model) => model.provider === provider && model.id.toLowerCase().includes(alias.toLowerCase()))
    .map(({ id }) => id);
  // A date would count as a very high version.
  const version = (id: string): string => (id.replace(/-?\d{8}/, "").match(/\d+/g) ?? []).join(".");
  const [newest] = ids.sort(
    (a, b) => version(b).localeCompare(version(a), "en", { numeric: true }) || a.length - b.length,
  );
  return newest && `${provider}/${newest}`;
}

/** A role file may have been written for another tool or another account, so its model is a wish. */
function wishedModel(written: string, inherited: string, profile: Profile, master: Master): ModelChoice {
  const { model: name, ...level } = withoutLevel(written, master);
  const { provider } = splitModel(inherited);
  const matches = modelsCalled(name, master, profile);
  const exact = [name, `${provider}/${name}`].find((model) => matches.includes(model));
  const model = exact ?? newestCalled(name, provider, master) ?? (matches.length === 1 ? matches[0] : undefined);
  if (model) return { model, ...level };
  return {
    model: inherited,
    note: `Its role's model "${oneLine(name, 80)}" is not usable here, so it has the master's.`,
  };
}

/** The profile's model, else the master's. */
export function profileModel(profile: Profile, master: Master, fault: Fault): ModelChoice | undefined {
  const { model: written, isModelLoose } = profile;
  if (written && !isModelLoose) return resolveModel(written, master, profile, (why) => fault(`the configured ${why}`));
  const inherited = masterModel(master);
  if (!inherited) return fault("the master has no model. Give one.");
  return written ? wishedModel(written, inherited, profile, master) : { model: inherited };
}
