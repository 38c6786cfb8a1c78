// Turns the files of changes() into texts for prompts. It runs in the script's thread.

/** @typedef {import("../changes/review.ts").Diffs["files"][number]} File */
/** @typedef {{ paths: string[], text: string }} Part */

const HUNK = /^@@ -\S+ \+(\d+)\S* @@/;
/** Git's names start at the top folder, and a prompt's where the agent runs. */
const NAMING = /^(diff --git|index|---|\+\+\+|rename|similarity) /;
const TEST_MARK = /^test[-_]|[-_.](test|spec)s?$|(?<=[a-z])(Test|Spec)s?$/;
const TEST_FOLDER = /(^|\/)(tests?|specs?|__tests__)\//;
const LEAST_BYTES = 4000;

/** @param {string} text @returns {number} */
const sizeOf = (text) => Buffer.byteLength(text);

/** A model cannot count lines, so each gets the number that it has in the file now. @param {string} diff @returns {string[]} */
function numbered(diff) {
  let next = 0;
  let isInHunk = false;
  const rows = diff.replace(/\n$/, "").split("\n");
  return rows.flatMap((row) => {
    const hunk = HUNK.exec(row);
    if (hunk) next = Number(hunk[1]);
    isInHunk = hunk !== null || (isInHunk && !row.startsWith("diff --git "));
    if (!isInHunk) return NAMING.test(row) ? [] : row;
    return hunk ? row : `${String(/^([ +]|$)/.test(row) ? next++ : "").padStart(4)} ${row}`;
  });
}

/** One text, or several if the diff is larger than `bytes`. @param {File} file @param {number} bytes @returns {Part[]} */
function piecesOf({ path, kind, from, diff }, bytes) {
  const name = `=== ${path} (${kind}${from ? ` from ${from}` : ""}`;
  // A character takes at most four bytes, so each of these fits in half a piece.
  const stretch = new RegExp(`.{1,${Math.floor(bytes / 8)}}`, "gsu");
  const texts = [`${name})\n`];
  let size = sizeOf(texts[0] ?? "");
  for (const row of numbered(diff).flatMap((line) => `${line}\n`.match(stretch) ?? [])) {
    if (size + sizeOf(row) > bytes) {
      texts.push(`${name}, continued)\n`);
      size = sizeOf(texts.at(-1) ?? "");
    }
    texts[texts.length - 1] += row;
    size += sizeOf(row);
  }
  return texts.map((text) => ({ paths: [path], text }));
}

/** @param {string} path @returns {{ home: string, stem: string, isTest: boolean }} */
function placeOf(path) {
  const folder = path.slice(0, path.lastIndexOf("/") + 1);
  const name = path.slice(folder.length).replace(/(?<=.)(\.d)?\.\w+$/, "");
  const stem = name.replace(TEST_MARK, "");
  return { home: `${folder}\0${stem}`, stem, isTest: stem !== name || TEST_FOLDER.test(folder) };
}

/** By folder, with the files that share a name, and their tests, in one group. @param {File[]} files @returns {File[][]} */
function related(files) {
  const placed = files.map((file) => ({ file, ...placeOf(file.path) }));
  const sources = placed.filter(({ isTest }) => !isTest);
  const homes = new Set(sources.map(({ home }) => home));
  const homeByStem = new Map(sources.map(({ stem, home }) => [stem, home]));
  const groups = Map.groupBy([...sources, ...placed.filter(({ isTest }) => isTest)], ({ home, stem }) =>
    homes.has(home) ? home : (homeByStem.get(stem) ?? home),
  );
  return [...groups.keys()].sort().map((home) => (groups.get(home) ?? []).map(({ file }) => file));
}

/** Every line of every diff, in texts of at most `wanted` bytes. @param {File[]} files @param {number} wanted @returns {Part[]} */
export function diffParts(files, wanted) {
  const bytes = Math.max(LEAST_BYTES, wanted);
  /** @type {Part[][]} */
  const parts = [];
  let room = 0;
  for (const group of related(files)) {
    const pieces = group.flatMap((file) => piecesOf(file, bytes));
    const whole = pieces.reduce((sum, { text }) => sum + sizeOf(text), 0);
    // A group is split only when no part could hold it.
    if (whole > room && whole <= bytes) room = 0;
    for (const piece of pieces) {
      if (sizeOf(piece.text) > room) {
        parts.push([]);
        room = bytes;
      }
      parts.at(-1)?.push(piece);
      room -= sizeOf(piece.text);
    }
  }
  return parts.map((pieces) => ({
    paths: [...new Set(pieces.flatMap(({ paths }) => paths))],
    text: pieces.map(({ text }) => text).join(""),
  }));
}
