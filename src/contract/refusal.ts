export interface CallFault {
  /** The id of the one lane that it concerns. */
  lane?: string;
  why: string;
  /** The call does not fit the schema, so its author needs to see one that does. */
  isMalformed?: boolean;
}

const EXAMPLE = `{"objective":"Decide whether the retry change is safe","agents":[{"id":"callers","profile":"scout","goal":"List each caller of retry() under src/ with path:line, then stop."}]}`;
const FAULTS_SHOWN = 30;

function forModel(faults: readonly CallFault[]): string {
  const lines = [...new Set(faults.map(({ lane, why }) => (lane ? `- Lane "${lane}": ${why}` : `- ${why}`)))];
  const shown = lines.slice(0, FAULTS_SHOWN);
  if (lines.length > FAULTS_SHOWN) shown.push(`- and ${lines.length - FAULTS_SHOWN} more`);
  if (faults.some(({ isMalformed }) => isMalformed)) shown.push(`A valid call: ${EXAMPLE}`);
  return ["Nothing was started. Fix these and call again:", ...shown].join("\n");
}

/** Why a call started nothing. Its message is for the master's model. */
export class Refusal extends Error {
  /** The causes alone, for a person or a script. */
  readonly causes: string;

  constructor(faults: readonly CallFault[]) {
    super(forModel(faults));
    this.causes = [...new Set(faults.map(({ why }) => why))].join(" ");
  }
}
