/** Cuts a stream of text before the first of some strings. Text that may be the start of one is held back. */
export class StopStrings {
  /** Whether one has come. */
  isFound = false;
  /** The text that has not been given out. */
  held = "";

  constructor(private readonly strings: readonly string[]) {}

  /** Takes the next piece of the stream, and gives the text that is now sure to come before any of the strings. */
  push(piece: string): string {
    const text = this.held + piece;
    const places = this.strings.map((string) => text.indexOf(string)).filter((at) => at >= 0);
    this.isFound = places.length > 0;
    let sure = this.isFound ? places.reduce((a, b) => Math.min(a, b)) : 0;
    while (!this.isFound && sure < text.length && !this.strings.some((string) => string.startsWith(text.slice(sure))))
      sure++;
    this.held = this.isFound ? "" : text.slice(sure);
    return text.slice(0, sure);
  }
}
