/** The stream of one case. It depends on the seed and the case's number alone, so any case can be replayed. */
export function randomOf(seed, index) {
  const mix = (word) => {
    let x = Math.imul(word ^ (word >>> 16), 0x7feb352d);
    x = Math.imul(x ^ (x >>> 15), 0x846ca68b);
    return (x ^ (x >>> 16)) >>> 0;
  };
  const key = mix(mix(seed) + index);
  let count = mix(seed + 1);
  const float = () => mix(mix(++count) ^ key) / 2 ** 32;
  const below = (bound) => Math.floor(float() * bound);
  return { float, below, chance: (share) => float() < share, pick: (items) => items[below(items.length)] };
}
