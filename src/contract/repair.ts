import { oneLine } from "../text/plain.ts";
import { ourToolName, ourWord } from "./aliases.ts";
import { type Fields, isBlank, isFields, isFiller, isNo, unwrapJson } from "./blanks.ts";
import { type Call, type LaneRequest, RoutedCallSchema } from "./call.ts";
import { MAX_LANES, TEXT_BYTES } from "./limits.ts";
import { rearranged } from "./rearrange.ts";

export { unwrapJson };

/** The part of JSON Schema that the call's schema uses. */
interface Shape {
  type?: string;
  enum?: string[];
  minimum?: number;
  maximum?: number;
  items?: Shape;
  properties?: Record<string, Shape>;
  required?: string[];
}

const SHORT_TEXT_BYTES = 256;
/** To pass over `allowWrite: false` would give a lane more than was asked. */
const ABOUT_POWER = /tool|writ|edit|bash|shell|permission/i;

function isAbsent(key: string, value: unknown, shape: Shape | undefined): boolean {
  if (!shape && ABOUT_POWER.test(key) && isNo(value)) return false;
  if (shape?.type === "boolean" && value === false) return false;
  if (typeof value === "string" && shape?.enum?.includes(ourWord(value))) return false;
  return isFiller(key, value);
}

const show = (value: unknown): string => oneLine(JSON.stringify(value) ?? "nothing", 80);

/** Reads one call by the schema. What cannot be mended is left out and recorded as a fault. */
class Repair {
  readonly faults: string[] = [];

  fields(raw: Fields, shape: Shape, prefix: string): Fields {
    const known = shape.properties ?? {};
    const mended: Fields = {};
    for (const [key, value] of Object.entries(raw)) {
      const fieldShape = Object.hasOwn(known, key) ? known[key] : undefined;
      if (isAbsent(key, value, fieldShape)) continue;
      if (!fieldShape) {
        this.faults.push(`${prefix}${oneLine(key, 40)} is not a field. Fields: ${Object.keys(known).join(", ")}.`);
        continue;
      }
      const repaired = this.value(value, fieldShape, prefix + key);
      if (repaired !== undefined) mended[key] = repaired;
    }
    for (const key of shape.required ?? []) {
      if (key === "id" || key in mended) continue;
      if (key !== "objective" && isBlank(raw[key])) this.faults.push(`${prefix}${key} is required.`);
      mended[key] = key === "agents" ? [] : "";
    }
    return mended;
  }

  value(value: unknown, shape: Shape, path: string): unknown {
    if (shape.enum) return this.choice(value, shape.enum, path);
    if (shape.type === "string") return this.text(value, path);
    const unwrapped = unwrapJson(value);
    if (shape.type === "array") return this.list(unwrapped, shape.items ?? {}, path);
    if (shape.type === "integer") return this.integer(unwrapped, shape, path);
    if (shape.type === "boolean") return this.flag(value, path);
    if (!isFields(unwrapped)) return this.reject(path, "an object", value);
    return shape.properties ? this.fields(unwrapped, shape, `${path}.`) : this.variables(unwrapped, path);
  }

  choice(value: unknown, allowed: string[], path: string): unknown {
    const chosen = typeof value === "string" ? ourWord(value) : "";
    return allowed.includes(chosen) ? chosen : this.reject(path, `one of ${allowed.join(", ")}`, value);
  }

  flag(value: unknown, path: string): unknown {
    const flag = typeof value === "string" ? unwrapJson(value.toLowerCase()) : value;
    return typeof flag === "boolean" ? flag : this.reject(path, "true or false", value);
  }

  text(value: unknown, path: string): unknown {
    if (typeof value !== "string" && typeof value !== "number") return this.reject(path, "text", value);
    const text = String(value).trim();
    const limit = Object.entries(TEXT_BYTES).find(([key]) => path.endsWith(key))?.[1] ?? SHORT_TEXT_BYTES;
    const bytes = Buffer.byteLength(text);
    if (bytes <= limit) return text;
    this.faults.push(`${path} is ${bytes} bytes of UTF-8; the limit is ${limit}.`);
  }

  integer(value: unknown, { minimum = 0, maximum = 0 }: Shape, path: string): unknown {
    const fits = typeof value === "number" && value >= minimum && value <= maximum;
    return fits ? Math.round(value) : this.reject(path, `a number from ${minimum} to ${maximum}`, value);
  }

  list(value: unknown, item: Shape, path: string): unknown {
    const words = item.type === "string" && typeof value === "string" ? value.split(/[\s,]+/) : [value];
    const items = (Array.isArray(value) ? value : words)
      .map((entry, index) => (isBlank(entry) ? undefined : this.value(entry, item, `${path}[${index}]`)))
      .filter((entry) => entry !== undefined);
    return items.length > 0 ? items : undefined;
  }

  variables(value: Fields, path: string): Fields {
    const given = Object.entries(value).filter(([name, entry]) => name.trim() !== "" && entry !== null);
    for (const [name, entry] of given)
      if (typeof entry === "object") this.faults.push(`${path}.${oneLine(name, 40)} must be text.`);
    return Object.fromEntries(given.map(([name, entry]) => [name, typeof entry === "object" ? "" : String(entry)]));
  }

  reject(path: string, expected: string, value: unknown): undefined {
    // An environment may hold secrets, so it is never quoted back.
    this.faults.push(`${path} must be ${expected}${path.endsWith(".env") ? "" : `, not ${show(value)}`}.`);
  }
}

export function normaliseId(id: string): string {
  if (/^[a-z][a-z0-9-]{0,31}$/.test(id)) return id;
  const words = id.toLowerCase().replace(/[^a-z0-9-]+/g, "-");
  const trimmed = words.replace(/^-+|-+$/g, "");
  return (/^\d/.test(trimmed) ? `lane-${trimmed}` : trimmed).slice(0, 32);
}

function nameLanes(lanes: LaneRequest[]): void {
  for (const lane of lanes) lane.id = normaliseId(lane.id ?? "");
  for (const [index, lane] of lanes.entries()) {
    for (let number = index + 1; lane.id === ""; number++) {
      const id = `${normaliseId(lane.profile ?? "").slice(0, 28) || "lane"}-${number}`;
      if (!lanes.some((other) => other.id === id)) lane.id = id;
    }
  }
}

/** Turns whatever a model wrote into a call that fits the schema. It never throws, and never widens a lane's power. */
export function repairCall(raw: unknown): Call & { objective: string } {
  const repair = new Repair();
  const unwrapped = unwrapJson(raw);
  const fields = repair.fields(isFields(unwrapped) ? rearranged(unwrapped) : {}, RoutedCallSchema as Shape, "");
  const call = fields as unknown as Call & { objective: string };
  const count = call.agents.length;
  if (count > MAX_LANES || (count === 0 && repair.faults.length === 0))
    repair.faults.push(`agents has ${count} lanes; a call takes 1 to ${MAX_LANES}.`);
  call.agents = count === 0 ? [{ id: "", goal: "" }] : call.agents.slice(0, MAX_LANES);
  nameLanes(call.agents);
  for (const lane of call.agents) if (lane.tools) lane.tools = lane.tools.map(ourToolName);
  return repair.faults.length > 0 ? { ...call, faults: repair.faults } : call;
}

/** For the simpler tools: drops the optional fields that a model filled with nothing. */
export function withoutBlanks<Request>(raw: unknown): Request {
  const fields = Object.entries(Object(unwrapJson(raw))).filter(([key, value]) => !isFiller(key, value));
  return Object.fromEntries(fields) as Request;
}
