import type { Api, Model } from "@earendil-works/pi-ai";
import { globalConfigFile } from "../config/load.ts";
import { findProfile } from "../config/profile.ts";
import { saveModel } from "../config/save-model.ts";
import { modelName } from "../contract/identity.ts";
import { BUILT_IN_PROFILES } from "../contract/profiles.ts";
import type { Master } from "../host/master.ts";
import { oneLine } from "../text/plain.ts";
import { widest } from "../ui/blocks.ts";
import { pick } from "../ui/pick.ts";
import type { Invocation } from "./child-commands.ts";

interface Choice {
  label: string;
  /** Absent to take the setting away. */
  model?: string;
}

const priceOf = ({ cost }: Model<Api>): number => cost.input + cost.output;
/** A catalogue's prices can be the result of a division. */
const dollars = (price: number): string => `$${Number(price.toPrecision(3))}`;

/** The cheapest first, and those with no listed price last. */
function modelChoices({ session, ctx }: Master): Choice[] {
  const scoped = session.scopedModels.map(({ model }) => model);
  const usable = scoped.length > 0 ? scoped : ctx.modelRegistry.getAvailable();
  const width = widest(usable.map(modelName));
  const rank = (model: Model<Api>): number => (priceOf(model) > 0 ? priceOf(model) : Number.MAX_VALUE);
  return usable
    .toSorted((one, other) => rank(one) - rank(other))
    .map((model) => {
      const { input, output } = model.cost;
      const price = priceOf(model) > 0 ? `${dollars(input)} in, ${dollars(output)} out` : "no listed price";
      return { label: `${modelName(model).padEnd(width)}  ${price}`, model: modelName(model) };
    });
}

/** `/dede setup` */
export async function setUp({ services, ctx, name }: Invocation): Promise<string> {
  const file = globalConfigFile(services.master.agentDir);
  if (!ctx.hasUI) throw new Error(`Nobody can be asked in this mode. Set profiles.<name>.model in ${file}.`);
  const delegation = await services.delegation();
  const models = modelChoices(services.master);
  const saved: string[] = [];
  for (const each of name ? [name] : BUILT_IN_PROFILES.keys()) {
    const profile = findProfile(await delegation.readConfig(), each);
    if (!profile) throw new Error(`There is no role "${oneLine(each, 64)}". /dede roles lists them.`);
    const keep: Choice = { label: `keep ${profile.model ?? "the master's model"}` };
    const isSet = profile.model !== undefined && !profile.isModelLoose;
    const choices = [keep, ...(isSet ? [{ label: "back to the default" }] : []), ...models];
    const labels = choices.map(({ label }) => label);
    const choice: Choice | undefined =
      choices[(await pick(ctx, `Model for ${profile.name} (prices are for a million tokens)`, labels)) ?? -1];
    if (!choice) break;
    if (choice === keep) continue;
    saveModel(file, profile.name, choice.model);
    const now = findProfile(await delegation.readConfig(), each);
    const isOverruled = now?.model !== choice.model && !now?.isModelLoose;
    const outcome = choice.model ?? "the default";
    saved.push(`  ${profile.name}: ${outcome}${isOverruled ? `, but this project sets ${now?.model}` : ""}`);
  }
  if (saved.length === 0) return "Nothing was changed.";
  return [`Saved in ${file}:`, ...saved, "A profile with a model of its own forks only when asked to."].join("\n");
}
