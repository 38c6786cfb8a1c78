/** What one part of the soak did, and what it found wrong. */
export class Findings {
  readonly faults: string[] = [];
  readonly counts: Record<string, number> = {};
  /** Goes before each fault. */
  place = "";

  count(name: string, by = 1) {
    this.counts[name] = (this.counts[name] ?? 0) + by;
  }

  check(isSo: unknown, fault: string) {
    if (!isSo) this.faults.push(`${this.place}: ${fault}`);
  }
}
