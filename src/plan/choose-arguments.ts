import type { ProfileConfig } from "../config/load.ts";
import { optionValues } from "../contract/arguments.ts";
import { sizeFault } from "../contract/environment.ts";
import { type Identity, splitModel } from "../contract/identity.ts";
import type { Master } from "../host/master.ts";
import type { Fault, Settings } from "./lane-plan.ts";

export type Credentials = Pick<ProfileConfig, "model" | "env" | "additionalArgs">;

const PROVIDER_OPTIONS = ["--provider", "--api-key"];

const namedProvider = ({ additionalArgs }: Credentials): string | undefined =>
  optionValues(additionalArgs, "--provider").at(-1);

function configuredProvider({ model }: Credentials, { ctx }: Master): string | undefined {
  if (!model) return undefined;
  if (model.includes("/")) return splitModel(model).provider;
  const known = ctx.modelRegistry.getAvailable().find(({ id }) => model === id || model.startsWith(`${id}:`));
  return known?.provider ?? "";
}

/** The one provider that may be sent a profile's `--api-key`. */
export function keyOwner(profile: Credentials, master: Master): string | undefined {
  return namedProvider(profile) ?? configuredProvider(profile, master) ?? master.session.model?.provider;
}

/** The configured variables and arguments for a child on this model. Their key goes only to its own provider. */
export function chooseSettings(identity: Identity, profile: Credentials, master: Master, fault: Fault): Settings {
  const { provider } = splitModel(identity.model);
  const { additionalArgs: args } = profile;
  const named = namedProvider(profile);
  if (named && named !== provider && named !== configuredProvider(profile, master))
    fault(`the configured --provider ${named} does not match the model ${identity.model}.`);
  const env = { ...profile.env, ...identity.env };
  const tooMuch = sizeFault(env);
  if (tooMuch) fault(`env: ${tooMuch}.`);
  if (provider === keyOwner(profile, master)) return { env, additionalArgs: args };
  const isForProvider = (at: number): boolean =>
    [args[at], args[at - 1]].some((arg) => PROVIDER_OPTIONS.includes(`${arg}`));
  return { env, additionalArgs: args.filter((_, at) => !isForProvider(at)) };
}
