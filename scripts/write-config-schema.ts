// Run with Node after changing src/config/schema.ts, then format the result with Biome.
import { writeFileSync } from "node:fs";
import * as z from "zod";
import { configSchema } from "../src/config/schema.ts";

export const SCHEMA_FILE = new URL("../src/config/pi-dede.schema.json", import.meta.url);

export const editorSchema = (): object => z.toJSONSchema(configSchema("."), { io: "input", target: "draft-7" });

if (import.meta.main) writeFileSync(SCHEMA_FILE, `${JSON.stringify(editorSchema(), null, 2)}\n`);
