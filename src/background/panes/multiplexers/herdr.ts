import { connect } from "node:net";
import { quote } from "shell-quote";
import { type Static, type TSchema, Type } from "typebox";
import { Check } from "typebox/value";
import { CALL_TIMEOUT_MS, type Multiplexer, withoutEnv } from "./multiplexer.ts";

export const HerdrAddress = Type.Object({
  multiplexer: Type.Literal("herdr"),
  socket: Type.String(),
  /** A pane's id changes when the pane is moved, and may be reused. Its terminal's id stays. */
  terminal: Type.String(),
});
export type HerdrAddress = Static<typeof HerdrAddress>;

const Pane = Type.Object({ pane_id: Type.String(), terminal_id: Type.String() });
const Applied = Type.Object({ layout: Type.Object({ root: Type.Object({ pane_id: Type.String() }) }) });
const Failure = Type.Object({ error: Type.Object({ message: Type.String() }) });

export function currentHerdrSocket(env: NodeJS.ProcessEnv): string | undefined {
  return env.HERDR_ENV === "1" ? env.HERDR_SOCKET_PATH : undefined;
}

/** On Windows, Herdr's socket path is the name of a pipe. */
export function endpointOf(socket: string, platform: NodeJS.Platform): string {
  const pipes = "\\\\.\\pipe\\";
  return platform === "win32" && !socket.startsWith(pipes) ? pipes + socket : socket;
}

export function herdr(env: NodeJS.ProcessEnv): Multiplexer<HerdrAddress> {
  return {
    async open({ label, cwd, argv }) {
      const socket = currentHerdrSocket(env);
      if (!socket) throw new Error("Herdr panes need Pi to be running inside Herdr.");
      // Never with a tab_id, which would replace that tab.
      const { layout } = await ask(socket, "layout.apply", Applied, {
        workspace_id: env.HERDR_WORKSPACE_ID,
        tab_label: label,
        focus: false,
        // Windows has no `env` program.
        root: { type: "pane", cwd, ...(process.platform === "win32" ? withoutEnv(argv) : { command: argv }) },
      });
      const { pane } = await ask(socket, "pane.get", Type.Object({ pane: Pane }), { pane_id: layout.root.pane_id });
      return { multiplexer: "herdr", socket, terminal: pane.terminal_id };
    },

    async focus({ socket, terminal }) {
      const { panes } = await ask(socket, "pane.list", Type.Object({ panes: Type.Array(Pane) }), {});
      const pane = panes.find(({ terminal_id }) => terminal_id === terminal);
      if (pane) await ask(socket, "pane.focus", Type.Unknown(), { pane_id: pane.pane_id });
      return pane !== undefined;
    },

    attachCommand: ({ socket, terminal }) =>
      `HERDR_SOCKET_PATH=${quote([socket])} ${quote(["herdr", "terminal", "attach", terminal])}`,
  };
}

/** Herdr takes one line of JSON for each connection, and answers with one. */
async function ask<Result extends TSchema>(
  socket: string,
  method: string,
  result: Result,
  params: object,
): Promise<Static<Result>> {
  const path = endpointOf(socket, process.platform);
  const connection = connect({ path, signal: AbortSignal.timeout(CALL_TIMEOUT_MS) }).setEncoding("utf8");
  connection.write(`${JSON.stringify({ id: "pi-dede", method, params })}\n`);
  try {
    let received = "";
    for await (const chunk of connection) {
      received += chunk;
      if (received.includes("\n")) break;
    }
    const reply: unknown = JSON.parse(received);
    if (Check(Failure, reply)) throw new Error(reply.error.message);
    if (Check(Type.Object({ result: Type.Unknown() }), reply) && Check(result, reply.result)) return reply.result;
    throw new Error("its answer has an unknown shape");
  } catch (cause) {
    throw new Error(`Herdr failed at ${method}: ${cause instanceof Error ? cause.message : cause}`, { cause });
  }
}
