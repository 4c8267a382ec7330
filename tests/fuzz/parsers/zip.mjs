// Zip archives in every layout.
import { constants, deflateRawSync, gzipSync } from "node:zlib";
import { joined, u32, u64 } from "../../quick/io/support.mjs";
import { shuffled } from "./checks.mjs";
import { randomBytes } from "./damage.mjs";

const u16 = (value) => u32(value).subarray(0, 2);
const WIDE = 0xffffffff;
/** gzip ends with it, and with the length. */
const crcOf = (bytes) => gzipSync(bytes, { level: 0 }).subarray(-8, -4);

/** An archive of `[name, bytes]`, with the choices that zip leaves to a writer made at random. */
export function randomZip(random, members) {
  const { pick, chance } = random;
  const filler = () => (chance(0.3) ? joined(u16(0x5455), u16(5), randomBytes(random, 5)) : Buffer.of());
  const [parts, directory] = [[], []];
  let offset = 0;
  for (const [name, bytes] of members) {
    const isDeflated = chance(0.5);
    const strategy = pick([constants.Z_DEFAULT_STRATEGY, constants.Z_FIXED, constants.Z_HUFFMAN_ONLY, constants.Z_RLE]);
    const stored = isDeflated ? deflateRawSync(bytes, { level: pick([0, 1, 9]), strategy }) : bytes;
    const [crc, isPiped, isWide] = [crcOf(bytes), chance(0.3), chance(0.3)];
    const start = [u16(45), u16(0x800 | (isPiped ? 8 : 0)), u16(isDeflated ? 8 : 0), u32(0x210000)];
    const sizes = [stored.length, bytes.length];
    const localExtra = joined(filler(), isWide ? [u16(1), u16(16), sizes.toReversed().map(u64)] : []);
    const stated = isPiped ? Buffer.alloc(12) : [crc, sizes.map((size) => u32(isWide ? WIDE : size))];
    const descriptor = isPiped ? [pick(["PK\x07\x08", ""]), crc, sizes.map(isWide ? u64 : u32)] : [];
    const nameLength = u16(Buffer.byteLength(name));
    parts.push(
      joined("PK\x03\x04", start, stated, nameLength, u16(localExtra.length), name, localExtra, stored, descriptor),
    );
    const numbers = [bytes.length, stored.length, offset];
    const narrow = numbers.map((number) => (isWide && chance(0.6) ? WIDE : number));
    const wide = numbers.filter((_, at) => narrow[at] === WIDE).map(u64);
    const extra = joined(filler(), wide.length > 0 ? [u16(1), u16(8 * wide.length), wide] : [], filler());
    const comment = pick(["", "", "a note"]);
    const lengths = [nameLength, u16(extra.length), u16(comment.length), Buffer.alloc(8)];
    const record = [crc, u32(narrow[1]), u32(narrow[0]), lengths, u32(narrow[2]), name, extra, comment];
    directory.push(joined("PK\x01\x02", u16(45), start, record));
    offset += parts.at(-1).length;
  }
  const [listing, count] = [joined(shuffled(random, directory)), members.length];
  const isWide = count > 0 && chance(0.3);
  const wideEnd = ["PK\x06\x06", u64(44), u16(45), u16(45), [0, count, count, listing.length, offset].map(u64)];
  const locator = ["PK\x06\x07", u32(0), u64(offset + listing.length), u32(1)];
  const end = (isWide && chance(0.5) ? [WIDE, WIDE, WIDE] : [count * 0x10001, listing.length, offset]).map(u32);
  const comment = "c".repeat(chance(0.01) ? 65535 : pick([0, 0, 30]));
  return joined(
    parts,
    listing,
    isWide ? [wideEnd, locator] : [],
    "PK\x05\x06",
    u32(0),
    end,
    u16(comment.length),
    comment,
  );
}
