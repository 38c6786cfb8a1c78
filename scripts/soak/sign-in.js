// Node loads this into each process of a soak, because on macOS Pi's title hides its environment from ps.
import { writeFileSync } from "node:fs";

const { SOAK_REGISTER, SOAK_LANE = "", PI_DEDE_CHILD, PI_DEDE_PANE } = process.env;
const isPi = !process.argv[1]?.endsWith("launcher.js");
if (isPi && (PI_DEDE_CHILD || PI_DEDE_PANE)) writeFileSync(`${SOAK_REGISTER}/${process.pid}-${SOAK_LANE}`, "");
