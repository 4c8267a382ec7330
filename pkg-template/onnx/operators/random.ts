// Random operators. They draw from margay's stream, which `manualSeed` sets, unless a node has a seed of its own.
import * as m from "../../index.js";
import { type Attributes, DTYPE, NUMBER, NUMBERS, operator, required, type Table } from "./define.js";
import { requireRank } from "./shared.js";

const RANDOM = { folds: false };
const SEEDED = { dtype: DTYPE, seed: NUMBER };
const NORMAL = { ...SEEDED, mean: 0, scale: 1 };
const UNIFORM = { ...SEEDED, low: 0, high: 1 };
const SHAPE = { shape: required(NUMBERS) };

/** The stream of each node that has a seed, by its attributes. It goes on from one run to the next. */
const generators = new WeakMap<object, m.Generator>();

function streamOf(attributes: Attributes<typeof SEEDED>): { generator?: m.Generator } {
  if (attributes.seed === undefined) return {};
  const generator = generators.get(attributes) ?? new m.Generator().manualSeed(Math.trunc(attributes.seed) >>> 0);
  generators.set(attributes, generator);
  return { generator };
}

interface Like {
  readonly shape: readonly number[];
  readonly dtype?: m.DType | null | undefined;
}

const drawn = (draw: typeof m.rand, like: Like, attributes: Attributes<typeof SEEDED>, device: m.Device): m.Tensor =>
  draw(like.shape, { dtype: attributes.dtype ?? like.dtype ?? "float32", device, ...streamOf(attributes) });

const normal = (like: Like, attributes: Attributes<typeof NORMAL>, device: m.Device): m.Tensor =>
  drawn(m.randn, like, attributes, device).mul(attributes.scale).add(attributes.mean);

const uniform = (like: Like, attributes: Attributes<typeof UNIFORM>, device: m.Device): m.Tensor =>
  drawn(m.rand, like, attributes, device)
    .mul(attributes.high - attributes.low)
    .add(attributes.low);

export const RANDOMS: Table = {
  RandomNormal: operator(
    "",
    { ...NORMAL, ...SHAPE },
    (_, attributes, { device }) => normal(attributes, attributes, device),
    RANDOM,
  ),
  RandomNormalLike: operator("like", NORMAL, ([x], attributes, { device }) => normal(x, attributes, device), RANDOM),
  RandomUniform: operator(
    "",
    { ...UNIFORM, ...SHAPE },
    (_, attributes, { device }) => uniform(attributes, attributes, device),
    RANDOM,
  ),
  RandomUniformLike: operator("like", UNIFORM, ([x], attributes, { device }) => uniform(x, attributes, device), RANDOM),
  Bernoulli: operator(
    "tensor",
    SEEDED,
    ([x], attributes) => m.bernoulli(x, streamOf(attributes)).to(attributes.dtype ?? x.dtype),
    RANDOM,
  ),
  Multinomial: operator(
    "tensor",
    { ...SEEDED, sample_size: 1 },
    ([logits], attributes) => {
      requireRank("the input", logits, 2);
      return m
        .multinomial(logits.softmax(1), attributes.sample_size, true, streamOf(attributes))
        .to(attributes.dtype ?? "int32");
    },
    RANDOM,
  ),
  Dropout: operator(
    "tensor number? number?",
    { ratio: 0.5, seed: NUMBER },
    ([x, given, isTraining], { ratio, seed }, { outputs }) => {
      const rate = isTraining ? (given ?? ratio) : 0;
      if (rate === 0) return [x, outputs > 1 ? m.onesLike(x, "bool") : undefined];
      if (seed !== undefined) throw new m.ValueError("the attribute seed is not supported in training; use manualSeed");
      const kept = m.randLike(x, "float32").ge(rate);
      return [x.mul(kept).div(1 - rate), kept];
    },
    { ...RANDOM, outputs: 2, since: 7 },
  ),
};
