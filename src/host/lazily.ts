// It is at module level because it guards the module cache, which is too.
let loading: Promise<unknown> = Promise.resolve();

/**
 * Every `import()` of our own code goes through here. Pi's loader takes a second import of a module that is still
 * loading for a cycle, and hands it over half made, so two loads must never overlap.
 */
export function lazily<Module>(load: () => Promise<Module>): Promise<Module> {
  const loaded = loading.then(load);
  loading = loaded.catch(() => {});
  return loaded;
}
