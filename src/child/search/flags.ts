import type { Search } from "../../contract/identity.ts";
import { type Word, withoutWildcards } from "./words.ts";

export function acceptedForms(programs: Readonly<Search["programs"]>): string {
  const names = programs.map((name) =>
    name === "git" ? "git (reading verbs: diff, log, show, grep, blame...)" : name,
  );
  const input = programs.includes("git") ? "files or pipes" : "pipes only";
  return `Use ${names.join(", ")}, cd, pwd and echo with read-only flags, and on ${input} cat, head, tail, wc, sort, uniq, cut, tr, nl and sed -n 'N,Mp'. Quotes, globs, |, &&, ||, ; and 2>/dev/null work; other programs, variables, $(), loops and redirection to files do not.`;
}

/**
 * The flags that can neither write nor start another program. A trailing `=` means that the flag needs a value, and
 * `?` that one may be attached. `-0` stands for any count, as in `-5`. A wrong `=` would hide the next flag from us.
 */
export const FLAGS: Record<string, string> = {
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
  find: `-a -E -H -L -o -P -and -depth -empty -executable -false -follow -ls -not -or -print -print0 -prune -quit -true
    -readable -writable -xdev -amin= -atime= -cmin= -ctime= -group= -iname= -ipath= -iregex= -iwholename= -links=
    -maxdepth= -mindepth= -mmin= -mtime= -name= -newer= -newermt= -path= -perm= -printf= -regex= -regextype= -size=
    -lname= -type= -user= -wholename= -xtype=`,
  cat: `-A -b -E -e -n -s -T -t -v --number`,
  head: `-0 -q -v -c= -n= --bytes= --lines=`,
  tail: `-0 -q -r -v -c= -n= --bytes= --lines=`,
  wc: `-c -L -l -m -w --bytes --chars --lines --words`,
  sort: `-b -d -f -g -h -n -r -s -u -V -z -k= -t= --key= --numeric-sort --reverse --unique`,
  uniq: `-c -d -i -u -f= -s= -w= --count`,
  cut: `-s -b= -c= -d= -f= --complement --delimiter= --fields=`,
  tr: `-C -c -d -s`,
  nl: `-b= -i= -n= -s= -v= -w=`,
  sed: `-E -n -r -e= --quiet`,
  xargs: `-0 -r -d= -I= -L= -n= --no-run-if-empty --null`,
  diff: `-b -N -q -r -u -w -U= -x= --brief`,
};

/** Each flag is given alone, as `-n` or `-e=value`. Options are the flags as they were written, with their values. */
type Reading = { args: Word[]; flags: string[]; options: Word[]; operands: Word[] };

/** Throws at the first flag that `table` does not list. Abbreviations count as unknown. */
export function readFlags(name: string, words: readonly Word[], table = FLAGS[name] ?? ""): Reading {
  const known = new Set(table.split(/\s+/));
  const { args, flags, options, operands }: Reading = { args: [], flags: [], options: [], operands: [] };
  const rest = [...words];
  for (let word = rest.shift(); word !== undefined && word !== "--"; word = rest.shift()) {
    const written = [word];
    const isFlag = /^-./s.test(word);
    // "-inA3" is read a letter at a time, until one takes the remainder as its value.
    let unread = isFlag && !(/^-\d+$/.test(word) && known.has("-0")) ? word : "-";
    while (unread !== "-") {
      const [, flag = "", tail = ""] = /^(--[^=]*|-.)(.*)/s.exec(unread) ?? [];
      const hasValue = known.has(`${flag}=`) || known.has(`${flag}?`);
      const isBare = known.has(flag) && !/[=?]$/.test(flag) && !tail.startsWith("-");
      if (!hasValue && !isBare) throw new Error(`The flag ${flag} is not allowed for ${name}.`);
      if (known.has(`${flag}=`) && tail === "") written.push(readValue(name, flag, rest.shift()));
      flags.push(hasValue ? `${flag}=${written[1] ?? tail}` : flag);
      unread = hasValue ? "-" : `-${tail}`;
    }
    args.push(...written);
    (isFlag ? options : operands).push(...written);
  }
  return { args: [...args, ...words.slice(args.length)], flags, options, operands: [...operands, ...rest] };
}

/** A value is never a glob: its second match would be an operand that we have not seen. */
export function readValue(name: string, flag: string, value: Word | undefined): Word {
  // git reads its arguments in several passes, and an early one may take such a value for a flag.
  if (value === undefined || (name.startsWith("git") && value.startsWith("-"))) {
    throw new Error(`The flag ${flag} needs a value. Attach one that begins with "-" to the flag.`);
  }
  return withoutWildcards(value);
}
