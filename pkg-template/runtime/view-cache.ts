// Remembers the layouts that recent views gave. A model makes the same transposes and reshapes on every pass, and
// asking the core for one costs as much as a small op.
import type { Layout } from "../tensor/layout.js";
import { copyOfSettings, type Primitive, sameSettings } from "./primitive.js";

interface KnownView {
  readonly op: Primitive;
  readonly from: Layout;
  readonly attributes: readonly unknown[];
  readonly to: Layout;
}

const CACHE_BITS = 9;
/** Direct-mapped, so it is bounded. */
const cache: (KnownView | null)[] = new Array(2 ** CACHE_BITS).fill(null);

/** These start where their input does, whatever its offset and its storage. */
const KEEP_OFFSET = new Set(["view", "reshape", "permute", "transpose", "expand", "squeeze", "unsqueeze"]);

function placeOf(op: Primitive, { dims }: Layout, attributes: readonly unknown[]): number {
  let hash = op.id;
  for (let at = 0; at < dims.length; at++) hash = Math.imul(hash + dims[at], 0x85ebca6b);
  const first = attributes[0];
  return (
    Math.imul(hash + (Array.isArray(first) ? first.length : typeof first === "number" ? first | 0 : 0), 0xc2b2ae35) >>>
    (32 - CACHE_BITS)
  );
}

export function knownView(op: Primitive, from: Layout, attributes: readonly unknown[]): Layout | undefined {
  const known = cache[placeOf(op, from, attributes)];
  return known?.from === from && known.op === op && sameSettings(known.attributes, attributes) ? known.to : undefined;
}

export function rememberView(op: Primitive, from: Layout, attributes: readonly unknown[], to: Layout): void {
  if (to.numel > 0 && KEEP_OFFSET.has(op.name))
    cache[placeOf(op, from, attributes)] = { op, from, attributes: copyOfSettings(attributes), to };
}
