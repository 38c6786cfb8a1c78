import type { ProfileConfig } from "../config/load.ts";
import { splitModel } from "../contract/identity.ts";
import { isExplicit, otherExtensions } from "../host/extensions.ts";
import type { Master } from "../host/master.ts";
import type { Fault } from "./lane-plan.ts";

const PROVIDER_OPTIONS = ["--provider", "--api-key"];

const namedProvider = ({ additionalArgs }: ProfileConfig): string | undefined =>
  additionalArgs.findLast((_, at) => additionalArgs[at - 1] === "--provider");

function configuredProvider({ model }: ProfileConfig, { ctx }: Master): string | undefined {
  if (model?.includes("/")) return splitModel(model).provider;
  return model && (ctx.modelRegistry.getAvailable().find(({ id }) => id === model)?.provider ?? "");
}

/** The one provider that may be sent a profile's `--api-key`. */
export function keyOwner(profile: ProfileConfig, master: Master): string | undefined {
  return namedProvider(profile) ?? configuredProvider(profile, master) ?? master.session.model?.provider;
}

/** The configured arguments for a child on this model. Pi would send their key to whichever provider the child uses. */
export function chooseArguments(model: string, master: Master, profile: ProfileConfig, fault: Fault): string[] {
  const { provider } = splitModel(model);
  const { additionalArgs: args } = profile;
  const named = namedProvider(profile);
  if (named && named !== provider && named !== configuredProvider(profile, master))
    fault(`the configured --provider ${named} does not match the model ${model}.`);
  const isLoaded = args.includes("--extension") || otherExtensions(master).some(isExplicit);
  const isFromExtension = master.ctx.modelRegistry.getRegisteredProviderIds().includes(provider);
  if (isFromExtension && args.includes("--no-extensions") && !isLoaded)
    fault(`${model} comes from an extension, and the configured --no-extensions leaves it out. Add -e with its path.`);
  if (provider === keyOwner(profile, master)) return args;
  return args.filter((arg, at) => !PROVIDER_OPTIONS.some((option) => option === arg || option === args[at - 1]));
}
