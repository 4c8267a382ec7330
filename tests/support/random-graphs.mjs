// Seeded random programs over views, broadcasts, in-place writes and reductions, to run eagerly and under jit.
import * as m from "margay";

function stream(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return (bound) => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 8) % bound;
  };
}

const UNARY = ["neg", "abs", "tanh", "sigmoid", "relu", "erf", "sin", "atan", "silu", "gelu", "clone", "square"];
const STEPPED = ["floor", "sign", "round"];
const BINARY = ["add", "sub", "mul", "maximum", "minimum"];
const SIZES = [1, 2, 3, 4, 5, 7, 8, 33];

/**
 * `{ inputs, run }`: `inputs(round)` makes fresh tensors, and `run` is a function of them that gives a list. A `smooth`
 * program has no op that a rounding error can tip over.
 */
export function randomProgram(seed, { dtypes = ["float32"], smooth = false, sizes = SIZES, device } = {}) {
  const setUp = stream(seed);
  const full = Array.from({ length: 1 + setUp(3) }, (_, dim) => (dim < 2 ? sizes[setUp(sizes.length)] : 1 + setUp(4)));
  const specs = Array.from({ length: 2 + setUp(3) }, (_, at) => ({
    shape: at === 0 ? full : full.map((size) => (setUp(4) === 0 ? 1 : size)).slice(setUp(3) === 0 ? 1 : 0),
    dtype: dtypes[setUp(dtypes.length)],
    isStrided: setUp(3) === 0,
  }));

  function inputs(round) {
    const next = stream(1000 * seed + round);
    return specs.map(({ shape, dtype, isStrided }) => {
      // Each round takes another slice of its storage.
      const outer = isStrided ? [...shape.toReversed(), 3] : [3, ...shape];
      const data = Float32Array.from({ length: outer.reduce((a, b) => a * b) }, () => (next(4001) - 2000) / 1000);
      const whole = m.tensor(data, { shape: outer, dtype, device });
      return isStrided ? whole.select(-1, round % 3).T : whole.select(0, round % 3);
    });
  }

  function run(...given) {
    const next = stream(seed + 7919);
    const pick = (list) => list[next(list.length)];
    const values = [...given];
    const fits = (a, b) =>
      a.shape.every((size, dim) => [1, size, undefined].includes(b.shape.at(dim - a.ndim)) || size === 1);
    const into = (a, b) =>
      b.ndim <= a.ndim && b.shape.every((size, dim) => [1, a.shape.at(dim - b.ndim)].includes(size));
    const recent = () => values.at(-1 - next(Math.min(values.length, 4)));
    const partner = (a, test = fits) => pick(values.filter((b) => test(a, b)));
    const dimOf = (a) => next(Math.max(a.ndim, 1));
    const writable = (a) => (a.strides.some((stride, dim) => stride === 0 && a.shape[dim] > 1) ? a.clone() : a);
    const steps = [
      (a) => a[pick(smooth ? UNARY : [...UNARY, ...STEPPED])](),
      (a) => a[pick(UNARY)]().tanh(),
      (a) => a[pick(BINARY)](partner(a)),
      (a) => partner(a)[pick(BINARY)](a).clamp(-3, 3),
      (a) => a[pick(BINARY.slice(0, 3))](pick([0.5, 2, -1.25, 0])),
      (a) => a.div(partner(a).abs().add(1)),
      (a) => a.abs().add(0.5).log().exp().sqrt(),
      (a) => (smooth ? a.lerp(a.neg(), 0.25) : m.where(a.gt(partner(a)), a, 0.25)),
      (a) => (smooth ? a : a.mul(a.lt(0.5).logicalAnd(a.gt(-0.5)))),
      (a) => a.cast(pick(dtypes)),
      (a) => a.add(m.tensor([1, 2]).mul(0.5).sum()).add(m.full(a.shape, 0.5, a.dtype)),
      (a) => a.add(m.rand(a.shape)),
      (a) => (a.ndim < 2 ? a.unsqueeze(0) : a.transpose(0, -1)),
      (a) => a.reshape([-1]).mul(0.5).reshape(a.shape),
      (a) => (a.ndim === 0 ? a : a.flip(dimOf(a))),
      (a) => (a.ndim === 0 ? a : a.narrow(0, a.shape[0] >> 1, a.shape[0] - (a.shape[0] >> 1))),
      (a) => (a.ndim > 2 ? a : a.expand([2, ...a.shape])),
      (a) => a[pick(["mean", "amax", "amin"])](dimOf(a), next(2) === 0),
      (a) =>
        a
          .mul(a)
          .sum()
          .mul(1 / a.numel),
      (a) => a.softmax(dimOf(a)),
      (a) =>
        a.ndim < 2
          ? a
          : a
              .matmul(a.mT)
              .mul(1 / a.shape.at(-1))
              .add(1)
              .tanh(),
      (a) => (a.ndim === 0 || a.numel > 4000 ? a : m.cat([a, a.neg()], dimOf(a))),
      (a) => writable(a)[pick(["add_", "sub_", "copy_"])](partner(a, into).tanh()),
      (a) => writable(a)[pick(["add_", "copy_"])](partner(a, into)),
      (a) => writable(a).mul_(0.5).tanh_(),
      (a) => {
        const target = writable(a);
        if (a.ndim > 0) target.select(0, 0).fill_(0.75);
        return target;
      },
    ];
    for (let left = 6 + next(24); left > 0; left--) {
      const a = next(5) === 0 ? pick(values) : recent();
      const step = pick(steps);
      values.push(step(a));
      // The same op again, for the pass that shares repeats.
      if (next(8) === 0) values.push(a.tanh().add(a.tanh()));
    }
    return [values.at(-1), pick(values), pick(values)];
  }
  return { inputs, run };
}

/** Calls `compare(actual, expected, label)` on the elements of each result and input, eager and jitted, three times. */
export async function compareWithEager(seed, options, compare) {
  const { inputs, run } = randomProgram(seed, options);
  let traces = 0;
  const jitted = m.jit((...given) => {
    traces++;
    return run(...given);
  });
  for (let round = 0; round < 3; round++) {
    const [expected, actual] = [run, jitted].map((fn) => {
      const given = inputs(round);
      m.manualSeed(round);
      return [...fn(...given), ...given];
    });
    for (const [at, tensor] of expected.entries()) {
      const label = `seed ${seed}, round ${round}, tensor ${at}`;
      const kinds = [actual[at], tensor].map(({ dtype, shape, device }) => `${dtype} [${shape}] on ${device}`);
      if (kinds[0] !== kinds[1]) throw new Error(`${label}: ${kinds.join(", expected ")}`);
      const read = (value) => (value.dtype === "float64" ? value : value.cast("float32")).data();
      compare(await read(actual[at]), await read(tensor), label);
    }
  }
  if (traces !== 1) throw new Error(`seed ${seed} was traced ${traces} times`);
  jitted.clear();
}
