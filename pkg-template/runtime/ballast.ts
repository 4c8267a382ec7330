// A page cannot ask for a garbage collection. But a browser starts one when array buffers have grown by enough, and a
// buffer that is never touched takes no memory.

/** Enough to make a browser start a collection. */
const BYTES = 96 * 2 ** 20;
const MOST_BUFFERS = 8;

export class Ballast {
  private buffers: ArrayBuffer[] = [];
  private readonly collections: FinalizationRegistry<null>;

  /** `collected` runs in a task after the collection that the buffers have brought about. */
  constructor(collected: () => void) {
    this.collections = new FinalizationRegistry(() => {
      this.buffers = [];
      collected();
    });
  }

  /** Adds a buffer when the load reaches 1, and another for each quarter more. */
  weigh(load: number): void {
    const { length } = this.buffers;
    if (load < 1 + length / 4 || length >= MOST_BUFFERS) return;
    if (length === 0) this.collections.register({}, null);
    this.buffers.push(new ArrayBuffer(BYTES));
  }
}
