// An inline wasm module, from the base64 of what `xtask/src/pack.rs` writes. Base64 of the plain module would gzip to
// nearly twice as much, and a page has no synchronous decompressor.

// Where each group of the LZMA model's probabilities starts.
const [IS_MATCH, IS_REPEAT, NOT_LAST, NOT_SHORT, NOT_SECOND, NOT_THIRD] = [0, 12, 24, 36, 48, 60];
const [MATCH_LENGTH, REPEAT_LENGTH, SLOT, LOW_BITS, ALIGNED, LITERAL] = [72, 346, 620, 876, 992, 1008];

/** LZMA's range decoder. The range and the code are unsigned, and are held as int32. */
class Decoder {
  private readonly odds = new Uint16Array(LITERAL + 8 * 0x300).fill(1024);
  private readonly input: string;
  private at = 5;
  private range = -1;
  private code = 0;

  constructor(input: string) {
    this.input = input;
    while (this.at < 9) this.code = (this.code << 8) | input.charCodeAt(this.at++);
  }

  private refill(): void {
    if (this.range >>> 24 !== 0) return;
    this.range <<= 8;
    this.code = (this.code << 8) | this.input.charCodeAt(this.at++);
  }

  bit(place: number): number {
    const odds = this.odds[place];
    const bound = Math.imul(this.range >>> 11, odds);
    const bit = this.code >>> 0 >= bound >>> 0 ? 1 : 0;
    const mask = -bit;
    this.code = (this.code - (bound & mask)) | 0;
    this.range = (bound & ~mask) | ((this.range - bound) & mask);
    this.odds[place] = odds + (((2048 - odds) >> 5) & ~mask) - ((odds >> 5) & mask);
    this.refill();
    return bit;
  }

  /** A bit whose values are equally likely. */
  evenBit(): number {
    this.range >>>= 1;
    const bit = this.code >>> 0 >= this.range ? 1 : 0;
    this.code = (this.code - (this.range & -bit)) | 0;
    this.refill();
    return bit;
  }

  /** A number from its top bit down, going on from the bits in `node`. */
  tree(place: number, bits: number, node = 1): number {
    while (node < 1 << bits) node = 2 * node + this.bit(place + node);
    return node - (1 << bits);
  }

  reversedTree(place: number, bits: number): number {
    let value = 0;
    for (let at = 0, node = 1; at < bits; at++) {
      node = 2 * node + this.bit(place + node);
      value |= (node & 1) << at;
    }
    return value;
  }

  /** A byte that is modelled on `guess` for as long as their bits agree. */
  guessedByte(place: number, guess: number): number {
    let node = 1;
    for (let at = 7; at >= 0; at--) {
      const expected = (guess >> at) & 1;
      node = 2 * node + this.bit(place + 256 * (1 + expected) + node);
      if ((node & 1) !== expected) break;
    }
    return this.tree(place, 8, node);
  }

  length(place: number): number {
    if (this.bit(place) === 0) return 2 + this.tree(place + 2, 3);
    return this.bit(place + 1) === 0 ? 10 + this.tree(place + 10, 3) : 18 + this.tree(place + 18, 8);
  }

  distance(length: number): number {
    const slot = this.tree(SLOT + 64 * Math.min(length - 2, 3), 6);
    if (slot < 4) return slot + 1;
    const bits = (slot >> 1) - 1;
    let base = (2 | (slot & 1)) << bits;
    if (slot < 14) return base + this.reversedTree(LOW_BITS + base - slot, bits) + 1;
    for (let at = bits - 1; at >= 4; at--) base += this.evenBit() << at;
    return base + this.reversedTree(ALIGNED, 4) + 1;
  }
}

export function unpack(base64: string): Uint8Array<ArrayBuffer> {
  const input = atob(base64);
  const output = new Uint8Array([3, 2, 1, 0].reduce((size, at) => 256 * size + input.charCodeAt(at), 0));
  const decoder = new Decoder(input);
  // The last four distances, the latest first. A state below 7 follows a literal.
  const recent = Int32Array.of(1, 1, 1, 1);
  for (let at = 0, state = 0; at < output.length; ) {
    if (decoder.bit(IS_MATCH + state) === 0) {
      const place = LITERAL + 0x300 * (at === 0 ? 0 : output[at - 1] >> 5);
      output[at] = state < 7 ? decoder.tree(place, 8) : decoder.guessedByte(place, output[at - recent[0]]);
      at++;
      state = state < 4 ? 0 : state - (state < 10 ? 3 : 6);
      continue;
    }
    let length = 1;
    let age = 0;
    let distance = 0;
    if (decoder.bit(IS_REPEAT + state) === 0) {
      length = decoder.length(MATCH_LENGTH);
      age = 3;
      distance = decoder.distance(length);
      state = state < 7 ? 7 : 10;
    } else {
      if (decoder.bit(NOT_LAST + state) === 1)
        age = decoder.bit(NOT_SECOND + state) === 0 ? 1 : 2 + decoder.bit(NOT_THIRD + state);
      if (age > 0 || decoder.bit(NOT_SHORT + state) === 1) length = decoder.length(REPEAT_LENGTH);
      distance = recent[age];
      state = state >= 7 ? 11 : length === 1 ? 9 : 8;
    }
    for (; age > 0; age--) recent[age] = recent[age - 1];
    recent[0] = distance;
    for (const end = at + length; at < end; at++) output[at] = output[at - distance];
  }
  return output;
}
