import { oneLine } from "../text/plain.ts";
import { type Call, type LaneRequest, RoutedCallSchema } from "./call.ts";
import { MAX_LANES, TEXT_BYTES } from "./limits.ts";

type Fields = Record<string, unknown>;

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

const PLACEHOLDER = /^(none|null|undefined|n\/a|default|inherit)$/i;
const PROSE = new Set(["id", "duty", ...Object.keys(TEXT_BYTES)]);
const SYNONYMS = new Map([
  ["readonly", "read-only"],
  ["inprocess", "in-process"],
  ["powershell", "bash"],
]);

const isFields = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

function isBlank(value: unknown, depth = 0): boolean {
  if (typeof value === "string") return value.trim() === "";
  if (typeof value === "object" && value !== null)
    return depth < 4 && Object.values(value).every((item) => isBlank(item, depth + 1));
  return value === undefined || value === null || value === 0;
}

/** Models sometimes send a list or an object as JSON text. */
export function unwrapJson(value: unknown): unknown {
  if (typeof value !== "string") return value;
  try {
    return JSON.parse(value);
  } catch {
    return value;
  }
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
      if (isBlank(raw[key])) this.faults.push(`${prefix}${key} is required.`);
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
    if (shape.type === "boolean") {
      const flag = ["false", "true"].indexOf(String(value).trim().toLowerCase());
      return flag < 0 ? this.reject(path, "true or false", value) : flag === 1;
    }
    if (!isFields(unwrapped)) return this.reject(path, "an object", value);
    return shape.properties ? this.fields(unwrapped, shape, `${path}.`) : this.variables(unwrapped, path);
  }

  choice(value: unknown, allowed: string[], path: string): unknown {
    const word =
      typeof value === "string"
        ? value
            .trim()
            .toLowerCase()
            .replace(/[\s_]+/g, "-")
        : "";
    const chosen = SYNONYMS.get(word) ?? word;
    return allowed.includes(chosen) ? chosen : this.reject(path, `one of ${allowed.join(", ")}`, value);
  }

  text(value: unknown, path: string): unknown {
    if (typeof value !== "string" && typeof value !== "number") return this.reject(path, "text", value);
    const text = String(value).trim();
    const limit = Object.entries(TEXT_BYTES).find(([key]) => path.endsWith(key))?.[1] ?? 256;
    const bytes = Buffer.byteLength(text);
    if (bytes <= limit) return text;
    this.faults.push(`${path} is ${bytes} bytes of UTF-8; the limit is ${limit}.`);
  }

  integer(value: unknown, { minimum = 0, maximum = 0 }: Shape, path: string): unknown {
    const fits = typeof value === "number" && value >= minimum && value <= maximum;
    return fits ? Math.round(value) : this.reject(path, `a number from ${minimum} to ${maximum}`, value);
  }

  list(value: unknown, item: Shape, path: string): unknown {
    const words = item.enum && typeof value === "string" ? value.split(/[\s,]+/) : [value];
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

function isAbsent(key: string, value: unknown, shape: Shape | undefined): boolean {
  if (key === "env" && isFields(value)) return Object.keys(value).every((name) => name.trim() === "");
  if (PROSE.has(key) || typeof value !== "string") return isBlank(value) || (value === false && key !== "background");
  if (shape?.enum?.includes(value.trim().toLowerCase())) return false;
  return PLACEHOLDER.test(value.trim()) || isBlank(unwrapJson(value));
}

export function normaliseId(id: string): string {
  const words = id.toLowerCase().replace(/[^a-z0-9-]+/g, "-");
  if (/^[a-z][a-z0-9-]{0,31}$/.test(id)) return id;
  const trimmed = words.replace(/^-+|-+$/g, "");
  return (/^\d/.test(trimmed) ? `lane-${trimmed}` : trimmed).slice(0, 32);
}

function nameLanes(lanes: LaneRequest[]): void {
  for (const lane of lanes) lane.id = normaliseId(lane.id ?? "");
  for (const [index, lane] of lanes.entries()) {
    for (let number = index + 1; lane.id === ""; number++) {
      const id = `${lane.profile ?? "lane"}-${number}`;
      if (!lanes.some((other) => other.id === id)) lane.id = id;
    }
  }
}

/** Turns whatever a model wrote into a call that fits the schema. Never throws. */
export function repairCall(raw: unknown): Call {
  const repair = new Repair();
  const unwrapped = unwrapJson(raw);
  const call = repair.fields(isFields(unwrapped) ? unwrapped : {}, RoutedCallSchema as Shape, "") as Call;
  const count = call.agents.length;
  if (count > MAX_LANES || (count === 0 && repair.faults.length === 0))
    repair.faults.push(`agents has ${count} lanes; a call takes 1 to ${MAX_LANES}.`);
  call.agents = count === 0 ? [{ id: "", goal: "" }] : call.agents.slice(0, MAX_LANES);
  nameLanes(call.agents);
  return repair.faults.length > 0 ? { ...call, faults: repair.faults } : call;
}

/** For the simpler tools: drops the optional fields that a model filled with nothing. */
export function withoutBlanks<Request>(raw: unknown): Request {
  const fields = Object.entries(Object(unwrapJson(raw))).filter(([key, value]) => !isAbsent(key, value, undefined));
  return Object.fromEntries(fields) as Request;
}
