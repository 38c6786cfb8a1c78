import { loadConfig } from "../config/load.ts";
import { writes } from "../contract/identity.ts";
import { lazily } from "../host/lazily.ts";
import type { Master } from "../host/master.ts";

/** The person's roles, for the tool's description. A wrong configuration is reported when a call meets it. */
export async function roleList(master: Master): Promise<string> {
  const config = await loadConfig(master).catch(() => undefined);
  if (!config || config.roleFolders.every(({ state }) => state === "absent")) return "";
  const { allProfiles, passedOverIn } = await lazily(() => import("../config/profile.ts"));
  const { listRoles } = await lazily(() => import("../config/role-list.ts"));
  for (const warning of passedOverIn(config)) master.warnOnce(warning);
  const roles = allProfiles(config).filter(({ path }) => path);
  return listRoles(
    roles.map(({ name, description, tools }) => ({ name, description, writes: writes({ tools: [...tools] }) })),
  );
}
