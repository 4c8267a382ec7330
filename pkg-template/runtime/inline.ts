// Reads a wasm file that `scripts/lib/inline-wasm.mjs` has written as text.

/** A character below this one is the first of two. */
const FIRST_DIGIT = 40;

/** `key` is the text of the bytes from 0 to 255. */
export function fromText(text: string, key: string, length: number): Uint8Array<ArrayBuffer> {
  const values = new Uint8Array(FIRST_DIGIT << 7);
  for (let at = 0, byte = 0; byte < 256; byte++) {
    const code = key.charCodeAt(at++);
    values[code < FIRST_DIGIT ? (code << 7) | key.charCodeAt(at++) : code] = byte;
  }
  const bytes = new Uint8Array(length);
  for (let at = 0, count = 0; count < length; count++) {
    const code = text.charCodeAt(at++);
    bytes[count] = values[code < FIRST_DIGIT ? (code << 7) | text.charCodeAt(at++) : code];
  }
  return bytes;
}
