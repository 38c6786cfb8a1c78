import { CALL_FIELDS, ourCall, ourLane } from "./aliases.ts";
import { type Fields, isBlank, isFields, isFiller, isNo, isUnset, unwrapJson } from "./blanks.ts";
import { HANDLE_FIELDS } from "./call.ts";

/** Written beside the list of lanes, these are meant for each lane. */
const SHARED_FIELDS = ["profile", "contextMode", "worktree", "model", "thinking", "toolPreset", "tools"];
/** Written in every lane alike, these are meant for the call. */
const HOISTED_FIELDS = ["runtime", "background"];
/** A model that leaves this many other fields empty fills every field that it is shown. */
const FILLERS_OF_HABIT = 3;

function partition(fields: Fields, keys: readonly string[]): [named: Fields, others: Fields] {
  const entries = Object.entries(fields);
  return [
    Object.fromEntries(entries.filter(([key]) => keys.includes(key))),
    Object.fromEntries(entries.filter(([key]) => !keys.includes(key))),
  ];
}

/** "No tools" looks like a blank, and must not be dropped as one: the lane would get its profile's tools. */
function keepChoices(lane: Fields): Fields {
  const [, others] = partition(lane, ["id", "goal", "tools", "worktree"]);
  const fillers = Object.entries(others).filter(([key, value]) => value !== undefined && isFiller(key, value));
  const fillsByHabit = fillers.length >= FILLERS_OF_HABIT;
  const tools = unwrapJson(lane.tools);
  const saysNone = [tools].flat().some(isNo);
  const isEmptyList = Array.isArray(tools) && isBlank(tools) && !fillsByHabit;
  return {
    ...lane,
    ...((saysNone || isEmptyList) && { tools: undefined, toolPreset: "none" }),
    ...(fillsByHabit && lane.worktree === false && { worktree: undefined }),
  };
}

function withShared(lane: Fields, shared: Fields): Fields {
  const open = Object.entries(shared).filter(([key]) => isUnset(lane[key]));
  return { ...lane, ...Object.fromEntries(open) };
}

const asksNothing = (lane: unknown): boolean =>
  isFields(lane) && ["id", "goal", ...HANDLE_FIELDS].every((key) => isFiller(key, lane[key]));

function hoist(key: string, lanes: Fields[], call: Fields): void {
  const [value, ...differing] = new Set(lanes.map((lane) => lane[key]));
  if (value === undefined || differing.length > 0 || (call[key] ?? value) !== value) return;
  call[key] = value;
  for (const lane of lanes) delete lane[key];
}

/** Puts each field under our name and in our place. A call with no list of lanes may be one lane by itself. */
export function rearranged(raw: Fields): Fields {
  const [call, strays] = partition(ourCall(raw), CALL_FIELDS);
  const asLane = ourLane(strays);
  if (call.agents === undefined)
    return asLane.goal === undefined ? { ...call, ...strays } : { ...call, agents: [keepChoices(asLane)] };

  const [shared, unknown] = partition(asLane, SHARED_FIELDS);
  const lanes = [unwrapJson(call.agents)]
    .flat()
    .map(unwrapJson)
    .map((lane) => (isFields(lane) ? keepChoices(withShared(ourLane(lane), shared)) : lane));
  const agents = lanes.every(asksNothing) ? lanes : lanes.filter((lane) => !asksNothing(lane));
  for (const key of HOISTED_FIELDS) hoist(key, agents.filter(isFields), call);
  return { ...call, ...unknown, agents };
}
