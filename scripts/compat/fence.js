// Loaded first into every Node process of a run. It refuses connections that would leave 127.0.0.1.
// Each refusal and each server is noted as a file, so that it shows among what the run left.
import { mkdirSync, writeFileSync } from "node:fs";
import { Server, Socket } from "node:net";
import { join } from "node:path";

const folder = join(process.env.HOME, "fence");
let notes = 0;

function note(what) {
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `${encodeURIComponent(what)}.${process.pid}.${++notes}`), "");
}

const { connect } = Socket.prototype;
Socket.prototype.connect = function (...args) {
  // Node passes its own, already normalised arguments as one array.
  const [first, second] = args.flat();
  const host = typeof first === "object" ? !first.path && first.host : typeof second === "string" && second;
  if (!host || host === "127.0.0.1" || host === "localhost") return connect.apply(this, args);
  note(`refused-${host}`);
  process.nextTick(() => this.destroy(new Error(`${host} is beyond 127.0.0.1`)));
  return this;
};

const { listen } = Server.prototype;
Server.prototype.listen = function (...args) {
  note("server");
  return listen.apply(this, args);
};
