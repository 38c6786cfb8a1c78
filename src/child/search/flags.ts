import type { Search } from "../../contract/identity.ts";

export type SearchProgram = Search["programs"][number];

export const GIT_COMMANDS = ["diff", "show", "log", "status"];

export function acceptedForms(programs: readonly SearchProgram[]): string {
  const names = programs.map((program) => `\`${program === "git" ? `git ${GIT_COMMANDS.join("|")}` : program}\``);
  const list = new Intl.ListFormat("en", { type: "disjunction" }).format(names);
  return `Give one plain ${list} command with read-only flags. Quotes and globs work; pipes, redirection, &&, cd and variables do not.`;
}

/**
 * The flags that can neither write nor start another program. A trailing `=` means that the flag needs a value, and
 * `?` that one may be attached. `-0` stands for any count, as in `-5`. A wrong `=` would hide the next flag from us.
 */
export const SEARCH_FLAGS = {
  rg: `-a -b -c -F -H -I -i -L -l -N -n -o -P -p -q -S -s -U -u -v -w -x -. -A= -B= -C= -d= -E= -e= -f= -g= -j= -M=
    -m= -r= -T= -t= --after-context= --before-context= --binary --byte-offset --case-sensitive --color= --column
    --context= --context-separator= --count --count-matches --crlf --encoding= --engine= --file= --files
    --files-with-matches --files-without-match --fixed-strings --follow --glob= --glob-case-insensitive --heading
    --hidden --iglob= --ignore-case --ignore-file= --invert-match --json --line-number --line-regexp --max-columns=
    --max-columns-preview --max-count= --max-depth= --max-filesize= --multiline --multiline-dotall --no-config
    --no-filename --no-heading --no-ignore --no-ignore-vcs --no-line-number --no-messages --null --only-matching
    --passthru --pcre2 --pretty --quiet --regexp= --replace= --smart-case --sort= --sortr= --stats --text --trim --type=
    --type-add= --type-list --type-not= --unrestricted --version --vimgrep --with-filename --word-regexp`,
  grep: `-0 -a -b -c -E -F -G -H -h -I -i -L -l -n -o -P -q -R -r -s -v -w -x -z -A= -B= -C= -e= -f= -m=
    --after-context= --before-context= --binary-files= --color? --colour? --context= --count --exclude= --exclude-dir=
    --extended-regexp --file= --files-with-matches --files-without-match --fixed-strings --ignore-case --include=
    --invert-match --line-number --line-regexp --max-count= --no-filename --no-messages --null --only-matching
    --perl-regexp --quiet --recursive --regexp= --text --with-filename --word-regexp`,
  find: `-a -H -L -o -P -and -depth -empty -executable -false -follow -ls -not -or -print -print0 -prune -quit -readable
    -true -writable -xdev -amin= -atime= -cmin= -ctime= -group= -iname= -ipath= -iregex= -iwholename= -links= -lname=
    -maxdepth= -mindepth= -mmin= -mtime= -name= -newer= -newermt= -path= -perm= -printf= -regex= -regextype= -size=
    -type= -user= -wholename= -xtype=`,
  ls: `-0 -1 -A -a -C -c -d -F -G -g -H -h -i -k -L -l -m -n -o -p -R -r -S -s -t -U -u -v -X -x -I= --all --almost-all
    --classify --color? --directory --full-time --group-directories-first --human-readable --ignore= --recursive
    --reverse --sort= --time-style=`,
  "git status": `-b -s -z -u? --branch --ignored? --long --no-renames --porcelain? --short --show-stash
    --untracked-files?`,
  // One table for diff, show and log, which share their option parser.
  git: `-0 -a -b -c -E -F -g -i -m -P -p -R -r -s -u -W -w -z -B? -C? -M? -U? -G= -L= -n= -S= --abbrev? --abbrev-commit
    --after= --all --all-match --ancestry-path --author= --before= --branches? --cached --cc --check --cherry-pick
    --color? --color-moved? --color-words? --committer= --compact-summary --date= --date-order --decorate?
    --diff-algorithm= --diff-filter= --dirstat? --exit-code --extended-regexp --find-copies? --find-renames?
    --first-parent --fixed-strings --follow --format? --full-history --full-index --function-context --graph --grep=
    --histogram --ignore-all-space --ignore-blank-lines --ignore-cr-at-eol --ignore-space-at-eol --ignore-space-change
    --invert-grep --left-right --max-count= --merge-base --merges --minimal --name-only --name-status --no-abbrev
    --no-color --no-decorate --no-ext-diff --no-index --no-merges --no-patch --no-prefix --no-renames --no-textconv
    --no-walk --not --numstat --oneline --parents --patch --patience --pickaxe-all --pickaxe-regex --pretty? --quiet
    --raw --regexp-ignore-case --relative? --remotes? --reverse --shortstat --since= --skip= --staged --stat? --summary
    --tags? --text --topo-order --unified? --until= --word-diff?`,
} as const;

/** Throws at the first flag that the table does not list. Abbreviations count as unknown. */
export function checkFlags(table: keyof typeof SEARCH_FLAGS, args: readonly string[]): void {
  const known = new Set(SEARCH_FLAGS[table].split(/\s+/));
  const isBare = (flag: string): boolean => known.has(flag) && !/[=?]$/.test(flag);

  /** Whether the next word is this one's value. */
  const takesNext = (word: string): boolean => {
    if (/^-\d+$/.test(word) && known.has("-0")) return false;
    const isWhole = table === "find" || word.startsWith("--");
    const [name = word, value] = table === "find" ? [word] : word.split("=");
    const flags = isWhole ? [name] : [...word.slice(1)].map((letter) => `-${letter}`);
    for (const [index, flag] of flags.entries()) {
      if (known.has(`${flag}=`)) return isWhole ? value === undefined : index === flags.length - 1;
      if (known.has(`${flag}?`)) return false;
      if (!isBare(flag)) throw new Error(`The flag ${flag} is not allowed for ${table}.`);
    }
    return false;
  };

  const words = args.values();
  for (const word of words) {
    // find goes on reading actions after `--`.
    if (word === "--" && table !== "find") return;
    if (!word.startsWith("-") || !takesNext(word)) continue;
    const value = words.next().value;
    // git reads its arguments in several passes, and an early one may take such a value for a flag.
    if (value === undefined || (table === "git" && value.startsWith("-"))) {
      throw new Error(`The flag ${word} needs a value. Attach one that begins with "-" to the flag.`);
    }
  }
}
