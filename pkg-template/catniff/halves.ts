// `value` for float16 on a runtime without `Float16Array`: a `Float32Array` that is kept in step with the halves.
// The conversions are in JavaScript because they happen in the middle of an op, when no other can run.
import type { Storage } from "../runtime/storage.js";

const INFINITY_BITS = 0x7c00;
const NAN_BITS = 0x7e00;

function decode(bits: number): number {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const finite = exponent === 0 ? fraction * 2 ** -24 : (1024 + fraction) * 2 ** (exponent - 25);
  const size = exponent < 31 ? finite : fraction === 0 ? Infinity : Number.NaN;
  return bits >= 0x8000 ? -size : size;
}

/** The nearest half, ties to even. */
function encode(value: number): number {
  if (Number.isNaN(value)) return NAN_BITS;
  const [size, sign] = [Math.abs(value), value < 0 || Object.is(value, -0) ? 0x8000 : 0];
  if (size >= 65520) return sign | INFINITY_BITS;
  const binade = Math.max(31 - Math.clz32(size * 2 ** 14), 0);
  // Adding 2⁵² leaves no room for a fraction, so the sum is rounded to even.
  const steps = size * 2 ** (24 - binade) + 2 ** 52 - 2 ** 52;
  return sign | (binade * 1024 + steps);
}

/** An array whose numbers go into a storage of halves whenever that is read, and come back whenever an op writes it. */
export function mirrorHalves(storage: Storage): Float32Array {
  const bytes = storage.expose();
  const bits = new Uint16Array(bytes.buffer, bytes.byteOffset, storage.length);
  const mirror = Float32Array.from(bits, decode);
  const unstage = storage.unstage.bind(storage);
  storage.view = () => {
    for (let at = 0; at < bits.length; at++) bits[at] = encode(mirror[at]);
    return bytes;
  };
  storage.unstage = (written) => {
    unstage(written);
    if (written) for (let at = 0; at < bits.length; at++) mirror[at] = decode(bits[at]);
  };
  return mirror;
}
