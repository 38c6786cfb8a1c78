// What a shell command seems to be for. These guesses only sort the facts: nothing is allowed or refused by them.

const LOOKS = [
  /^(#|(cd|ls|cat|pwd|echo|printf|head|tail|wc|nl|cut|tr|uniq|jq|rg|grep|sed|stat|tree|which|sleep|true)( |$))/,
  /^(sort(?!.* -o)|find(?!.* -(delete|exec)))( |$)/,
  /^git( --no-pager| -C \S+)* (status|diff|log|show|grep|blame|ls-files|rev-parse)( |$)/,
];
const EDITS = /^((git )?(mv|rm)|cp|ln|touch|tee|chmod|git (restore|apply)|(sed|perl).* -(\w*i|-in-place)\S*)( |$)/;
const HOUSEKEEPING = /^(mkdir|awk|export|git (add|commit|checkout|stash))( |$)/;
const WRITES = />| --(write|fix)\b/;

/** The words by which the usual checks are known, one pattern for each kind. */
const KINDS = [
  /^((py|vi|unit|c)?tests?|jest|mocha|r?spec|phpunit|tox)$/,
  /^((es)?lint|ruff|clippy)$/,
  /^(tsc|typecheck|mypy|pyright)$/,
  /^(build|make)$/,
  /^(check|verify)$/,
];
/** These may have such a word, and check nothing. */
const PROBES_AND_SET_UP = /^(test|git|for|\[+) | (install|add) /;

const HERE_DOCUMENT = /<<-?\s*['"]?(\w+).*?(\s\1\b|$)/gs;
const QUOTED = /'[^']*'|"(\\.|[^"\\])*"/gs;
const DISCARDED_OUTPUT = /[\d&]?>\s*(&\d|\/dev\/null)|&(?=>)/g;
const CONTINUED_LINE = /\\\n|(?<=[&|])\s*\n/g;
const STEP = /[^;&|\n`()\s][^;&|\n`()]*/g;

/** A command without the text that it quotes. */
export const outlineOf = (command: string): string =>
  command
    .replace(HERE_DOCUMENT, "> text;")
    .replace(QUOTED, "text")
    .replace(DISCARDED_OUTPUT, "")
    .replace(CONTINUED_LINE, " ");

/** The simple commands in a line. */
const stepsOf = (command: string): string[] => (outlineOf(command).match(STEP) ?? []).map((step) => step.trim());

const looks = (step: string): boolean => LOOKS.some((pattern) => pattern.test(step));
const checks = (step: string): boolean => !looks(step) && !EDITS.test(step) && !HOUSEKEEPING.test(step);

function kindOf(step: string): RegExp | undefined {
  if (!checks(step) || PROBES_AND_SET_UP.test(step)) return undefined;
  const words = step.split(/[^a-z]+/);
  return KINDS.find((kind) => words.some((word) => kind.test(word)));
}

/** Whether its outcome may say something about the work, as that of `ls`, `sed -i` or `git commit` does not. */
export const isCheck = (command: string): boolean => stepsOf(command).some(checks);

/** Whether it plainly changes the files that it names. */
export const editsFiles = (command: string): boolean =>
  stepsOf(command).some((step) => EDITS.test(step) || WRITES.test(step));

export const onlyLooks = (command: string): boolean => stepsOf(command).every(looks) && !editsFiles(command);

/** `npm test -- one` does not make up for `npm test`, but `npm test --silent` does. */
function repeats(later: string, step: string): boolean {
  const isNarrower = later.startsWith(step) && /^( +-\S*)* +\w/.test(later.slice(step.length));
  return kindOf(later) === kindOf(step) && !isNarrower;
}

/** Whether it runs tests, a linter, a type check or a build that none of the `later` commands runs again. */
export function isLatestOfItsKind(command: string, later: string[]): boolean {
  const laterSteps = later.flatMap(stepsOf);
  return stepsOf(command).some((step) => kindOf(step) && !laterSteps.some((each) => repeats(each, step)));
}

/** Whether it exits with 0 even if its tests fail, as `npm test | tail` and `npm test || true` do. */
export function hidesFailure(command: string): boolean {
  const outline = outlineOf(command).trim();
  return [...outline.matchAll(STEP)].some(({ 0: step, index }) => {
    const [before, after] = [outline.slice(0, index), outline.slice(index + step.length)];
    if (!kindOf(step.trim()) || /\bexit [^0]/.test(after)) return false;
    const isPiped = /^[) ]*\|(?!\|)/.test(after) && !before.includes("pipefail");
    const goesOn = /[;\n]\s*[^\s;]/.test(after) && !/\bset -\w*e/.test(before);
    const isDetached = /^[) ]*&(?!&)/.test(after);
    return isPiped || goesOn || isDetached || after.includes("||");
  });
}

/** Whether exit code 1 says only that nothing was found. With `-q` a search is meant as a test. */
export const isSearch = (command: string): boolean =>
  onlyLooks(command) && /^(rg|(git )?grep)(?!.* -\w*q)/.test(stepsOf(command).at(-1) ?? "");
