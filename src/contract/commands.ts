// What a shell command seems to be for. These guesses only sort the facts: nothing is allowed or refused by them.

const LOOKS =
  /^(cd|ls|cat|pwd|echo|printf|head|tail|wc|sort|rg|grep|sleep|true|sed|find(?!.* -(delete|exec))|git (status|diff|log|show))( |$)/;
const EDITS = /^((git )?(mv|rm)|cp|ln|touch|tee|chmod|git (restore|apply)|(sed|perl).* -(\w*i|-in-place)\S*)( |$)/;
const HOUSEKEEPING = /^(mkdir|git (add|commit))( |$)/;
const WRITES = />| --(write|fix)\b/;

const HERE_DOCUMENT = /<<-?\s*['"]?(\w+).*?(\s\1\b|$)/gs;
const QUOTED = /'[^']*'|"(\\.|[^"\\])*"/gs;
const DISCARDED_OUTPUT = /[\d&]?>\s*(&\d|\/dev\/null)/g;

/** The simple commands in a line, without their quoted text. */
function stepsOf(command: string): string[] {
  const bare = command.replace(HERE_DOCUMENT, "> text;").replace(QUOTED, "text").replace(DISCARDED_OUTPUT, "");
  const steps = bare.split(/[;&|\n`()]/).map((step) => step.trim());
  return steps.filter(Boolean);
}

/** Whether its outcome may say something about the work, as that of `ls`, `sed -i` or `git commit` does not. */
export const isCheck = (command: string): boolean =>
  stepsOf(command).some((step) => !LOOKS.test(step) && !EDITS.test(step) && !HOUSEKEEPING.test(step));

/** Whether it plainly changes the files that it names. */
export const editsFiles = (command: string): boolean =>
  stepsOf(command).some((step) => EDITS.test(step) || WRITES.test(step));

export const onlyLooks = (command: string): boolean =>
  stepsOf(command).every((step) => LOOKS.test(step)) && !editsFiles(command);
