import { filesOf, SHARED } from "./repository.ts";

/** Every edit adds its author's id as a line, or is a path with that id in it. */
const MARK = /^w\d+-\w+\n/gm;
const MARKED_PATH = /^(added|doomed)\/w\d+-\w+/;
const BIG_BYTES = 3 * 2 ** 20;

export interface Edit {
  id: string;
  /** In the shared file. Edits to one place conflict. */
  place: string;
}

export interface Change extends Edit {
  folder: string;
  /** It also adds a file that is over the limit on a file's size. */
  isBig: boolean;
}

export const doomedFile = (id: string) => `doomed/${id}.txt`;
export const bigFile = (id: string) => `added/${id}/big`;
export const DONE = "All is edited.";
/** Pi's edit tool empties a file before it writes it, and a copy can be made just then. */
export const HALF_SAVED = "The file is empty.";

const bash = (...commands: string[]) => ({
  calls: [{ name: "bash", args: { command: [...commands, `echo ${DONE}`].join(" && ") } }],
});

export const mastersEdit = ({ id, place }: Edit) => ({
  calls: [
    { name: "edit", args: { path: SHARED, edits: [{ oldText: `[${place}]\n`, newText: `[${place}]\n${id}\n` }] } },
  ],
});

export const writersEdit = ({ id, place, folder, isBig }: Change) =>
  bash(
    `{ test -s ${SHARED} || ! echo ${HALF_SAVED}; }`,
    `for file in ${folder}/[0-9]*.txt; do echo ${id} >>$file || exit; done`,
    `perl -i -pe '$_ .= "${id}\\n" if /^\\[${place}]/' ${SHARED}`,
    `grep -qx ${id} ${SHARED}`,
    `mkdir -p added/${id}`,
    `echo ${id} >added/${id}/run`,
    `chmod 755 added/${id}/run`,
    `rm ${doomedFile(id)}`,
    ...(isBig ? ["ulimit -S -f unlimited", `head -c ${BIG_BYTES} /dev/zero >${bigFile(id)}`] : []),
  );

/** Keeps both sides of each conflict. No file has a line twice. */
export const resolving = ({ folder }: Change) =>
  bash(`perl -i -ne 'print unless /^[<=>]{7}/ or $seen{$ARGV}{$_}++' ${SHARED} ${folder}/*.txt`);

export const timesIn = (picture: Map<string, string>, path: string, id: string) =>
  picture
    .get(path)
    ?.split("\n")
    .filter((line) => line === id).length ?? 0;

/** How much of a change a tree holds. */
export function shareOf(
  picture: Map<string, string>,
  { id, folder }: Change,
): "all" | "none" | `${string} of its parts` {
  const parts = [
    ...[SHARED, ...filesOf(folder)].map((path) => timesIn(picture, path, id)),
    Number(picture.get(`added/${id}/run`) === `100755\n${id}\n`),
    Number(!picture.has(doomedFile(id))),
  ];
  if (parts.every((times) => times === 1)) return "all";
  if (parts.every((times) => times === 0)) return "none";
  return `${parts.reduce((sum, times) => sum + times)} of its parts`;
}

/** What is left must be the person's own work, as they had it. */
export const withoutEdits = (picture: Map<string, string>) =>
  new Map([...picture].flatMap(([path, text]) => (MARKED_PATH.test(path) ? [] : [[path, text.replace(MARK, "")]])));
