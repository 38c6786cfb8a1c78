import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    // Tests wait on events, so a timeout only bounds a failure.
    testTimeout: 90_000,
    hookTimeout: 60_000,
    // A starting Pi fills a core. The extra worker uses the time in which another waits out a deadline.
    maxWorkers: Math.min(availableParallelism() + 1, 8),
  },
});
