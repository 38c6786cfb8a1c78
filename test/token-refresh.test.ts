import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { dede } from "./support/deliveries.ts";
import { createSandbox, inside, until } from "./support/multiplexers.ts";
import { createWorld } from "./support/world.ts";

/** A login whose server takes five seconds over a refresh, and has dropped the old token by then. */
const SLOW_LOGIN = `import { writeFileSync } from "node:fs";
export default (pi) => pi.registerProvider("resp", { oauth: {
  name: "Slow", login() {}, getApiKey: ({ access }) => access,
  async refreshToken() {
    writeFileSync("refreshing", "");
    await new Promise((resolve) => setTimeout(resolve, 5000));
    return { access: "access-2", refresh: "refresh-2", expires: Date.now() + 3_600_000 };
  },
} });`;

const EXPIRED = { resp: { type: "oauth", access: "access-1", refresh: "refresh-1", expires: 1 } };

test.concurrent.for(["process", "pane"])(
  "stopping a %s child that is refreshing its token keeps the login, also in a linked auth file",
  async (runtime, { onTestFinished }) => {
    const terminals = createSandbox();
    onTestFinished(terminals.stop);
    const config = { additionalArgs: ["-e", "login.ts"] };
    const files = { "../home/.pi/agent/login.ts": SLOW_LOGIN };
    const world = await createWorld({ config, files, env: inside(terminals) });
    onTestFinished(world.close);
    const { write, home, agentDir, project } = world.sandbox;
    const auth = write(join(home, "dotfiles/auth.json"), JSON.stringify(EXPIRED));
    rmSync(join(agentDir, "auth.json"), { force: true });
    symlinkSync(auth, join(agentDir, "auth.json"));

    const call = world.delegate({ id: "child", goal: "go", model: "resp/main" }, { runtime });
    await until(() => existsSync(join(project, "refreshing")));
    await (runtime === "pane" ? call.then(() => dede(world, "stop child")) : world.pi.abort());
    await call;
    expect(JSON.parse(readFileSync(auth, "utf8")).resp.refresh).toBe("refresh-2");
    expect(readdirSync(join(home, "dotfiles"))).toEqual(["auth.json"]);
  },
);
