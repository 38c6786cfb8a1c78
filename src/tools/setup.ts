import { existsSync, mkdirSync } from "node:fs";
import type { Api, Model } from "@earendil-works/pi-ai";
import { applyEdits, modify, parse } from "jsonc-parser";
import writeFileAtomic from "write-file-atomic";
import { globalConfigFile } from "../config/load.ts";
import { findProfile } from "../config/profile.ts";
import { CONFIG_BYTES } from "../config/read-file.ts";
import { readTextFile } from "../config/text-file.ts";
import { modelName } from "../contract/identity.ts";
import { BUILT_IN_PROFILES } from "../contract/profiles.ts";
import type { Master } from "../host/master.ts";
import { oneLine } from "../text/plain.ts";
import { widest } from "../ui/blocks.ts";
import { pick } from "../ui/pick.ts";
import type { Invocation } from "./child-commands.ts";

/** The cheapest first, and those with no listed price last. */
function usableModels({ session, ctx }: Master): Model<Api>[] {
  const scoped = session.scopedModels.map(({ model }) => model);
  const priceOf = ({ cost }: Model<Api>): number => cost.input + cost.output || Number.MAX_VALUE;
  return (scoped.length > 0 ? scoped : ctx.modelRegistry.getAvailable()).toSorted(
    (one, other) => priceOf(one) - priceOf(other),
  );
}

const priceLabel = ({ cost }: Model<Api>): string =>
  cost.input + cost.output > 0 ? `$${cost.input} in, $${cost.output} out` : "no listed price";

/** Changes that one value, and leaves the person's comments and layout as they are. */
function saveModel(agentDir: string, profile: string, model: string | undefined): void {
  const file = globalConfigFile(agentDir);
  const text = existsSync(file) ? readTextFile(file, CONFIG_BYTES) : "";
  const written = parse(text)?.profiles ?? {};
  const name = Object.keys(written).find((key) => key.toLowerCase() === profile.toLowerCase()) ?? profile;
  if (model === undefined && written[name]?.model === undefined) return;
  const edits = modify(text, ["profiles", name, "model"], model, {
    formattingOptions: { insertSpaces: true, tabSize: 2 },
  });
  mkdirSync(agentDir, { recursive: true });
  writeFileAtomic.sync(file, `${applyEdits(text, edits).trimEnd()}\n`);
}

/** `/dede setup` */
export async function setUp({ services, ctx, name }: Invocation): Promise<string> {
  const { master } = services;
  if (!ctx.hasUI)
    throw new Error(
      `Nobody can be asked in this mode. Set profiles.<name>.model in ${globalConfigFile(master.agentDir)}.`,
    );
  const delegation = await services.delegation();
  const models = usableModels(master);
  const width = widest(models.map(modelName));
  const choices = models.map((model) => `${modelName(model).padEnd(width)}  ${priceLabel(model)}`);
  const saved: string[] = [];
  for (const each of name ? [name] : BUILT_IN_PROFILES.keys()) {
    const profile = findProfile(await delegation.readConfig(), each);
    if (!profile) throw new Error(`There is no role "${oneLine(each, 64)}". /dede roles lists them.`);
    const fixed = [`keep ${profile.model ?? "the master's model"}`, ...(profile.model ? ["the default"] : [])];
    const title = `Model for ${profile.name}: ${oneLine(profile.description, 60)} (dollars a million tokens)`;
    const index = await pick(ctx, title, [...fixed, ...choices]);
    if (index === undefined) break;
    if (index === 0) continue;
    const model = models[index - fixed.length];
    saveModel(master.agentDir, profile.name, model && modelName(model));
    const now = findProfile(await delegation.readConfig(), each)?.model;
    const isOverruled = model && now !== modelName(model);
    saved.push(
      `${profile.name}: ${model ? modelName(model) : "the default"}${isOverruled ? `, but this project sets ${now}` : ""}`,
    );
  }
  return saved.length > 0
    ? [`Saved in ${globalConfigFile(master.agentDir)}:`, ...saved].join("\n  ")
    : "Nothing was changed.";
}
