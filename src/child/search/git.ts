import { readFlags, readValue } from "./flags.ts";
import type { Word } from "./words.ts";

/** Each of these would let a repository's own configuration write or start a program. */
const SETTINGS = [
  ...["core.fsmonitor=", "core.hooksPath=/dev/null"],
  // `git diff` rewrites the index in spite of --no-optional-locks.
  "diff.autoRefreshIndex=false",
  ...["diff.submodule=short", "status.submoduleSummary=false", "submodule.recurse=false"],
  // With "remerge", -m runs merge drivers.
  "log.diffMerges=separate",
  // A configured format can ask for a signature check too.
  ...["log.showSignature=false", "gpg.program=", "gpg.ssh.program=", "gpg.x509.program="],
].flatMap((setting) => ["-c", setting]);

/** A partial clone fetches missing objects. A git too old for the first variable is left with no transport. */
export const GIT_ENV = { GIT_NO_LAZY_FETCH: "1", GIT_ALLOW_PROTOCOL: "" };
/** No switch turns filters off, and .git/info/attributes outranks --attr-source, so each one is emptied by name. */
export const FILTER_OFF = ["clean=", "smudge=", "process=", "required=false"];
export const FILTER_STAYS_ON = "This repository has a git filter that cannot be switched off.";

const SIGNATURE_FORMAT = /^--(format|pretty)=.*%([-+ ]?G|\(\*?signature)/s;
const DIFFING = ["diff", "show", "log", "diff-tree", "reflog show", "stash list", "stash show"];
const REVISION_FLAGS = `-0 -a -b -c -E -F -g -i -m -P -p -R -r -s -u -W -w -z -B? -C? -M? -U? -G= -L= -n= -S=
  --abbrev-commit --abbrev? --after= --all --all-match --ancestry-path --author= --before= --branches? --cached --cc
  --check --cherry-pick --color-moved? --color-words? --color? --committer= --compact-summary --count --date-order
  --date= --decorate? --diff-algorithm= --diff-filter= --dirstat? --exit-code --extended-regexp --find-copies?
  --find-renames? --first-parent --fixed-strings --follow --full-history --full-index --function-context
  --graph --grep= --histogram --ignore-all-space --ignore-blank-lines --ignore-cr-at-eol --ignore-space-at-eol
  --ignore-space-change --invert-grep --left-only --left-right --max-count= --max-parents= --merge-base --merges
  --minimal --name-only --name-status --no-abbrev --no-color --no-commit-id --no-decorate --no-ext-diff --no-index
  --no-merges --no-patch --no-prefix --no-renames --no-textconv --no-walk --not --numstat --oneline --parents --patch
  --patience --pickaxe-all --pickaxe-regex --quiet --raw --regexp-ignore-case --relative? --remotes? --reverse
  --right-only --root --shortstat --simplify-by-decoration --since= --skip= --source --staged --stat-width= --stat?
  --summary --tags? --text --topo-order --unified? --until= --word-diff?`;
const REF_FLAGS = "-i -l --contains? --format= --list --merged? --no-color --no-merged? --points-at= --sort=";

export const GIT_FLAGS: Record<string, string> = {
  ...Object.fromEntries(DIFFING.map((verb) => [verb, `${REVISION_FLAGS} --format? --pretty?`])),
  // These two ignore gpg.program, so a named format could start the real gpg.
  ...{ "rev-list": REVISION_FLAGS, "diff-tree": REVISION_FLAGS },
  ...{ "remote get-url": "--push", "worktree list": "--porcelain", "config --get": "", "--version": "" },
  branch: `${REF_FLAGS} -a -r -v --all --remotes --show-current --verbose`,
  tag: `${REF_FLAGS} -n?`,
  "for-each-ref": `${REF_FLAGS} --count=`,
  status: `-b -s -z -u? --branch --ignored? --long --no-renames --porcelain? --short --show-stash --untracked-files?`,
  grep: `-0 -a -c -E -F -G -H -h -I -i -L -l -n -o -P -p -q -r -v -W -w -z -A= -B= -C= -e= -m= --all-match --and --break
    --cached --color? --context= --count --extended-regexp --files-with-matches --fixed-strings --full-name --heading
    --ignore-case --line-number --max-depth= --name-only --no-color --no-index --not --or --untracked --word-regexp`,
  blame: `-b -c -e -f -l -n -p -s -t -w -C? -M? -L= --abbrev? --date= --line-porcelain --porcelain --since=`,
  "ls-files": `-c -d -i -m -o -s -t -u -v -z -x= --cached --deleted --directory --error-unmatch --exclude=
    --exclude-standard --full-name --ignored --modified --others --stage --unmerged`,
  "ls-tree": `-d -l -r -t -z --abbrev? --full-name --full-tree --long --name-only`,
  "rev-parse": `-q --abbrev-ref? --absolute-git-dir --git-common-dir --git-dir --is-inside-work-tree
    --is-shallow-repository --quiet --short? --show-cdup --show-prefix --show-toplevel --symbolic-full-name --verify`,
  "merge-base": `-a --all --fork-point --is-ancestor`,
  "cat-file": `-e -p -s -t`,
  shortlog: `-0 -e -n -s --all --author= --email --no-merges --numbered --since= --summary --until=`,
  describe: `--abbrev? --all --always --contains --exact-match --long --match= --tags`,
  "show-ref": `-d -q -s --head --heads --quiet --tags --verify`,
  "check-ignore": `-n -q -v --no-index --verbose`,
  remote: `-v --verbose`,
};

/** Gives git's arguments, and those that list the settings among which its filters are to be found. */
export function checkGit(given: readonly Word[]): { args: Word[]; listSettings: Word[] } {
  const words = [...given];
  const place: Word[] = [];
  while (words[0] === "--no-pager" || words[0] === "-C") {
    if (words.shift() === "-C") place.push("-C", readValue("git", "-C", words.shift()));
  }
  if (words[0] === "reflog" && (words[1] ?? "-").startsWith("-")) words.splice(1, 0, "show");
  const verb = words.splice(0, Object.hasOwn(GIT_FLAGS, `${words[0]} ${words[1]}`) ? 2 : 1).join(" ");
  const name = `git ${verb}`.trim();
  if (!Object.hasOwn(GIT_FLAGS, verb)) throw new Error(`\`${name}\` is not available.`);
  const { args, flags, operands } = readFlags(name, words, GIT_FLAGS[verb]);
  if (flags.some((flag) => SIGNATURE_FORMAT.test(flag))) throw new Error("A signature format would start gpg.");
  // blame and stash read flags even after `--`.
  if (verb !== "grep" && operands.some((word) => word.startsWith("-"))) throw new Error("Begin such a path with ./.");
  const isListing = flags.some((flag) => /^(-l|--list|--contains|--(no-)?merged|--points-at)/.test(flag));
  const isNaming = ["branch", "tag", "remote"].includes(verb) && operands.length > 0;
  if (isNaming && !isListing) throw new Error(`\`${name}\` is available only to list.`);

  const guards = isNaming ? ["--list"] : [];
  // Looking for changes inside a submodule starts another git, under that submodule's configuration.
  if ([...DIFFING, "status"].includes(verb)) guards.push("--ignore-submodules=dirty");
  if (DIFFING.includes(verb)) guards.push("--no-ext-diff");
  if ([...DIFFING, "blame", "grep"].includes(verb)) guards.push("--no-textconv");
  // Any flag, ours included, takes away this default.
  if (verb === "stash show" && flags.length === 0) guards.push("--stat");
  return {
    args: [...place, "--no-pager", "--no-optional-locks", ...SETTINGS, ...verb.split(" "), ...guards, ...args],
    listSettings: [...place, "--no-pager", "config", "--list", "--name-only"],
  };
}
