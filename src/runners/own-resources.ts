import {
  DefaultResourceLoader,
  type ExtensionFactory,
  type LoadExtensionsResult,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { flagsOf, isInline, otherExtensions } from "../host/extensions.ts";
import type { Master } from "../host/master.ts";

/** Pi caches extension modules for the whole process. A loader's second reload is the only public way to empty that. */
async function emptyExtensionCache({ cwd, agentDir }: Master): Promise<void> {
  const nothing = { noExtensions: true, noSkills: true, noPromptTemplates: true, noThemes: true, noContextFiles: true };
  const settingsManager = SettingsManager.inMemory({}, { projectTrusted: false });
  const loader = new DefaultResourceLoader({ cwd, agentDir, settingsManager, ...nothing });
  await loader.reload();
  await loader.reload();
}

/** Settings, skills and fresh copies of the master's other extensions, with `policy` first among them. */
export async function loadOwnResources(
  master: Master,
  policy: ExtensionFactory,
): Promise<{ settingsManager: SettingsManager; resourceLoader: DefaultResourceLoader }> {
  const { cwd, agentDir, args } = master;
  // One with no hooks and no tools has nothing to do in a child: its providers are the master's already.
  const others = otherExtensions(master).filter((each) => !isInline(each) && each.handlers.size + each.tools.size > 0);
  const extensionsOverride = (loaded: LoadExtensionsResult): LoadExtensionsResult => {
    const { runtime, extensions } = loaded;
    for (const [name, value] of flagsOf(master, others)) runtime.flagValues.set(name, value);
    // The model runtime is the master's, and a copy's registrations would replace the master's own.
    runtime.pendingProviderRegistrations = [];
    runtime.pendingNativeProviderRegistrations = [];
    runtime.pendingVirtualModelRegistrations = [];
    return { ...loaded, extensions: extensions.toSorted((a, b) => Number(isInline(b)) - Number(isInline(a))) };
  };
  const settingsManager = SettingsManager.create(cwd, agentDir, { projectTrusted: master.trusted });
  const resourceLoader = new DefaultResourceLoader({
    ...{ cwd, agentDir, settingsManager, extensionsOverride },
    additionalExtensionPaths: others.map(({ resolvedPath }) => resolvedPath),
    extensionFactories: [policy],
    noExtensions: true,
    noPromptTemplates: true,
    noThemes: true,
    noSkills: args.noSkills ?? false,
    noContextFiles: args.noContextFiles ?? false,
  });
  if (others.length === 0) await resourceLoader.reload();
  else {
    // Two loads at once would share their modules.
    const load = master.extensionLoads.then(async () => {
      await emptyExtensionCache(master);
      await resourceLoader.reload().finally(() => emptyExtensionCache(master));
    });
    master.extensionLoads = load.catch(() => {});
    await load;
  }
  const [failure] = resourceLoader.getExtensions().errors;
  // A guard that did not load would guard nothing.
  if (failure) throw new Error(`The extension ${failure.path} did not load in the child: ${failure.error}`);
  return { settingsManager, resourceLoader };
}
