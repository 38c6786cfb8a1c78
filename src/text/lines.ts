/**
 * Splits bytes at line feeds only: U+2028 is legal inside JSON, and a character may span chunks.
 * The returned function takes each chunk, and gives false once a line has passed `limit` bytes.
 */
export function lineSplitter(limit: number, onLine: (line: Buffer) => void): (chunk: Buffer) => boolean {
  let parts: Buffer[] = [];
  let size = 0;
  return (chunk) => {
    for (let start = 0; start < chunk.length && size <= limit; ) {
      const end = chunk.indexOf(0x0a, start);
      const part = chunk.subarray(start, end < 0 ? chunk.length : end);
      size += part.length;
      parts.push(part);
      if (end < 0 || size > limit) break;
      const line = Buffer.concat(parts, size);
      parts = [];
      size = 0;
      start = end + 1;
      onLine(line);
    }
    if (size > limit) parts = [];
    return size <= limit;
  };
}
