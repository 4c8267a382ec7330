// Rotary positions: how fast each pair of a head's elements turns, with the ways that models stretch their context.
import * as m from "../../index.js";
import { Settings } from "../files/settings.js";
import type { Pass } from "../generation/decoder.js";
import { COUNT, listOf, numberIn, POSITIVE, rule, SWITCH } from "../options.js";

export interface Rope {
  /** How many of a head's elements turn. The others stay as they are. */
  readonly size: number;
  /** Radians a position for each pair, in a sequence of this length. */
  frequencies(length: number): readonly number[];
  /** Multiplies the elements that turn. */
  readonly magnitude: number;
  /** Whether a pair is two neighbours, as in GGUF's `llama`, and not one element of each half. */
  readonly interleaved?: boolean | undefined;
  /** The longest sequence that the scaling is meant for, if it tells. */
  readonly reach?: number | undefined;
  /** The length past which all positions turn at other frequencies. */
  readonly switchesPast?: number | undefined;
}

/** Turns `[batch, heads, tokens, headSize]` queries or keys by their positions. */
export function rotate(x: m.Tensor, rope: Rope, pass: Pass): m.Tensor {
  const [cos, sin] = anglesOf(rope, pass);
  const { size, interleaved = false } = rope;
  const rest = x.shape[3] - size;
  const turned = m.nn.functional.rotaryEmbedding(rest === 0 ? x : x.narrow(3, 0, size), cos, sin, interleaved);
  return rest === 0 ? turned : m.cat([turned, x.narrow(3, size, rest)], 3);
}

/** The cosines and the sines of a pass's positions, as `[batch, 1, tokens, size / 2]`. */
export function anglesOf(rope: Rope, pass: Pass): [m.Tensor, m.Tensor] {
  return pass.shared(rope, () => {
    const { positions, lengths } = pass;
    const values = Float32Array.from(lengths.flatMap((length) => rope.frequencies(length)));
    const frequencies = m.tensor(values, { shape: [lengths.length, 1, 1, rope.size / 2], device: positions.device });
    const angles = positions.view([lengths.length, 1, -1, 1]).mul(frequencies);
    const scaled = (x: m.Tensor) => (rope.magnitude === 1 ? x : x.mul(rope.magnitude));
    return [scaled(angles.cos()), scaled(angles.sin())];
  });
}

const LARGEST_HEAD = 4096;
const FACTOR = numberIn("from 0 up", (value) => value >= 0 && value < Infinity);
const SHARE = numberIn("above 0 and at most 1", (value) => value > 0 && value <= 1);

/** What a kind of scaling is given. `trained` is the context before the stretch, and `context` the one after. */
interface Stretch {
  settings: Settings;
  base: number;
  size: number;
  trained: number;
  context: number;
}

const plain = (base: number, size: number): number[] =>
  Array.from({ length: size / 2 }, (_, at) => base ** ((-2 * at) / size));
const fixed = (frequencies: readonly number[]): Rope => ({
  size: 2 * frequencies.length,
  frequencies: () => frequencies,
  magnitude: 1,
});
/** A frequency that is slowed by `factor`, but for the share `kept` of it. */
const slowed = (frequency: number, factor: number, kept = 0): number =>
  frequency * (kept >= 1 ? 1 : kept > 0 ? kept + (1 - kept) / factor : 1 / factor);

/** By `rope_type` in transformers. */
const SCALINGS = {
  default: ({ base, size }) => fixed(plain(base, size)),

  linear({ settings, base, size }) {
    const factor = settings.required("factor", POSITIVE);
    return fixed(plain(base, size).map((frequency) => slowed(frequency, factor)));
  },

  /** The base grows with a sequence that is longer than the context. Keys in a cache stay as they were turned. */
  dynamic({ settings, base, size, context }) {
    const [factor, short] = [settings.required("factor", POSITIVE), plain(base, size)];
    const long = (length: number) => plain(base * (1 + factor * (length / context - 1)) ** (size / (size - 2)), size);
    const frequencies = (length: number) => (length > context ? long(length) : short);
    return { size, frequencies, magnitude: 1, reach: Math.floor(factor * context) };
  },

  /** Pairs that turned few times in training are slowed in full, and those that turned many times not at all. */
  llama3({ settings, base, size, trained }) {
    const [factor, low, high] = ["factor", "low_freq_factor", "high_freq_factor"].map((key) =>
      settings.required(key, POSITIVE),
    );
    const kept = (frequency: number) => ((frequency * trained) / (2 * Math.PI) - low) / (high - low);
    return fixed(plain(base, size).map((frequency) => slowed(frequency, factor, kept(frequency))));
  },

  /** The same idea, with a ramp over the pairs' numbers, and with sharper attention. */
  yarn({ settings, base, size, trained, context }) {
    const factor = settings.optional("factor", POSITIVE) ?? context / trained;
    const pairThatTurns = (times: number) => (size * Math.log(trained / (2 * Math.PI * times))) / (2 * Math.log(base));
    const fast = pairThatTurns(settings.optional("beta_fast", FACTOR) || 32);
    const slow = pairThatTurns(settings.optional("beta_slow", FACTOR) || 1);
    const rounds = settings.optional("truncate", SWITCH) ?? true;
    const [first, last] = [
      Math.max(rounds ? Math.floor(fast) : fast, 0),
      Math.min(rounds ? Math.ceil(slow) : slow, size - 1),
    ];
    const ramp = plain(base, size).map((frequency, at) =>
      slowed(frequency, factor, 1 - (at - first) / (last - first || 0.001)),
    );
    const gain = (weight: number) => 1 + 0.1 * weight * Math.log(Math.max(factor, 1));
    const [own, shared] = ["mscale", "mscale_all_dim"].map((key) => settings.optional(key, FACTOR));
    const magnitude =
      settings.optional("attention_factor", POSITIVE) ?? (own && shared ? gain(own) / gain(shared) : gain(1));
    return { ...fixed(ramp), magnitude, reach: Math.floor(factor * trained) };
  },

  /** A divisor for each pair, from one list while the sequence fits the trained context and from another after. */
  longrope({ settings, base, size, trained, context }) {
    const isList = listOf("numbers", POSITIVE)[1];
    const list = rule<number[]>(`${size / 2} numbers above 0`, (value) => isList(value) && value.length === size / 2);
    const [short, long] = ["short_factor", "long_factor"].map((key) => {
      const divisors = settings.required(key, list);
      return plain(base, size).map((frequency, at) => frequency / divisors[at]);
    });
    const factor = Math.max(settings.optional("factor", POSITIVE) ?? context / trained, 1);
    const magnitude =
      settings.optional("attention_factor", POSITIVE) ?? Math.sqrt(1 + Math.log(factor) / Math.log(trained));
    return { size, frequencies: (length) => (length > trained ? long : short), magnitude, switchesPast: trained };
  },
} satisfies Record<string, (stretch: Stretch) => Rope>;

type Scaling = keyof typeof SCALINGS;

export interface RopeShape {
  headSize: number;
  context: number;
  /** Whether the architecture follows `partial_rotary_factor`. */
  mayBePartial?: boolean | undefined;
}

function requireEven(source: Settings, size: number, headSize: number): number {
  if (headSize <= LARGEST_HEAD && size <= headSize && size > 0 && size % 2 === 0) return size;
  throw source.fault(
    `a head's size must be at most ${LARGEST_HEAD}, and an even part of it must turn, not ${size} of ${headSize}`,
  );
}

/** The object in `config.json` that describes the rotations. The older key wins, as in transformers. */
export function ropeSettings(json: Settings): Settings {
  const [older, newer] = [json.nested("rope_scaling"), json.nested("rope_parameters")];
  return Object.keys(older.values).length > 0 ? older : newer;
}

/** From `config.json` and its object for the rotations, whose keys win over those beside it. */
export function ropeFromJson(json: Settings, settings: Settings, shape: RopeShape, baseKey = "rope_theta"): Rope {
  const { headSize, context, mayBePartial } = shape;
  const key = settings.values.rope_type == null ? "type" : "rope_type";
  const kind = settings.choice(
    key,
    "RoPE scaling",
    [...(Object.keys(SCALINGS) as Scaling[]), "proportional"],
    "default",
  );
  const [ownBase, outerBase] = [settings.optional("rope_theta", POSITIVE), json.optional(baseKey, POSITIVE)];
  const base = ownBase ?? outerBase ?? 10_000;
  const [ownShare, outerShare] = [settings, json].map((each) => each.optional("partial_rotary_factor", SHARE));
  const share = ownShare ?? outerShare ?? 1;
  // Here the key beside the object wins.
  const [outerTrained, ownTrained] = [json, settings].map((each) =>
    each.optional("original_max_position_embeddings", COUNT),
  );
  let rope: Rope;
  if (kind === "proportional") {
    // The last pairs stand still, and the others keep the frequencies of a whole head.
    const [factor, turning] = [settings.optional("factor", POSITIVE) ?? 1, Math.floor((share * headSize) / 2)];
    const whole = plain(base, requireEven(json, headSize, headSize));
    rope = fixed(whole.map((frequency, at) => (at < turning ? slowed(frequency, factor) : 0)));
  } else {
    if (!mayBePartial && share !== 1)
      throw json.fault(`partial_rotary_factor is ${share}, which this architecture does not take`);
    const size = requireEven(json, Math.floor(share * headSize), headSize);
    rope = SCALINGS[kind]({ settings, base, size, trained: outerTrained ?? ownTrained ?? context, context });
  }
  settings.refuseUnknown(/mrope|mscale|alpha/);
  return rope;
}

/** The tensors in which GGUF keeps a divisor for each pair. */
export const GGUF_DIVISORS = /^rope_(freqs|factors_long|factors_short)\.weight$/;

/** From a GGUF file's metadata under its architecture's name, and the elements of its `GGUF_DIVISORS`. */
export function ropeFromGguf(metadata: Settings, shape: RopeShape, divisors: ReadonlyMap<string, number[]>): Rope {
  const { headSize, context } = shape;
  const size = requireEven(metadata, metadata.optional("rope.dimension_count", COUNT) ?? headSize, headSize);
  const base = metadata.optional("rope.freq_base", POSITIVE) ?? 10_000;
  const type = metadata.choice("rope.scaling.type", "RoPE scaling", ["none", "linear", "yarn", "longrope"], "linear");
  // Older files have the second key, and 0 stands for no scaling.
  const [stated, older] = ["rope.scaling.factor", "rope.scale_linear"].map((key) => metadata.optional(key, FACTOR));
  const factor = (type !== "none" && (stated ?? older)) || 1;
  const trained = metadata.optional("rope.scaling.original_context_length", COUNT) ?? context;
  const [beta_fast, beta_slow] = ["fast", "slow"].map((name) =>
    metadata.optional(`rope.scaling.yarn_beta_${name}`, FACTOR),
  );
  const settings = new Settings(metadata.file, { factor, beta_fast, beta_slow });
  const scaled = SCALINGS[type === "yarn" ? "yarn" : "linear"]({ settings, base, size, trained, context });
  const divided = (name: string) => {
    const list = divisors.get("rope_freqs.weight") ?? divisors.get(name);
    if (list !== undefined && list.length !== size / 2)
      throw metadata.fault(`it has ${list.length} RoPE factors, but a head has ${size / 2} pairs that turn`);
    return scaled.frequencies(0).map((frequency, at) => frequency / (list?.[at] ?? 1));
  };
  const [short, long] = [divided("rope_factors_short.weight"), divided("rope_factors_long.weight")];
  metadata.ignore("rope.scaling.finetuned");
  return {
    ...scaled,
    frequencies: (length) => (length > trained ? long : short),
    magnitude: scaled.magnitude * (metadata.optional("rope.scaling.attn_factor", POSITIVE) ?? 1),
    switchesPast: divisors.has("rope_factors_long.weight") ? trained : undefined,
  };
}
