// Arguments as descriptions, which can be changed, printed, and made more than once.
import * as m from "margay";
import * as catniff from "margay/catniff";
import * as core from "margay/core";
import { randomOf } from "../lib/random.mjs";

/** What the fuzzer's own getters and callbacks throw, and the library has to let through. */
export class Planted extends Error {}

/** A value that `make(world)` gives anew for each call. */
export class Made {
  constructor(text, make) {
    Object.assign(this, { text, make });
  }
}

export const BLOCKS = {
  q4_0: 32,
  q4_1: 32,
  q5_0: 32,
  q5_1: 32,
  q8_0: 32,
  q4_k: 256,
  q5_k: 256,
  q6_k: 256,
  q2_k: 256,
  q3_k: 256,
  iq4_nl: 32,
  iq4_xs: 256,
  mxfp4: 32,
};
export const countOf = (shape) => shape.reduce((count, size) => count * size, 1);

const EDGES = [0, -0, 1, -1, NaN, Infinity, -Infinity, 1e-40, 3e38, -3e38, 2 ** 31, -(2 ** 31), 2 ** 63, 0.5, 255];
export const FILLS = {
  normal: (random) => 4 * random.float() - 2,
  unit: (random) => 0.05 + 0.9 * random.float(),
  index: (random) => random.below(2),
  whole: (random) => random.below(9) - 3,
  zeros: () => 0,
  edges: (random) => (random.chance(0.5) ? random.pick(EDGES) : random.float()),
};

/** Each gives a view with the elements of `x`, and a part of its storage that lies outside the view. */
export const LAYOUTS = {
  plain: (x) => [x],
  transposed: (x) => [x.T.clone().T],
  offset: (x) => m.stack([x, x]).unbind().reverse(),
  stepped: (x) => m.stack([x, x], -1).unbind(-1).reverse(),
  reversed: (x) => [x.ndim === 0 ? x : x.flip(-1).at("...", "::-1")],
};

/** These change the elements, as several lie in one place. */
export const OVERLAPS = {
  expanded: (x) => [
    x.asStrided(
      x.shape,
      x.shape.map(() => 0),
    ),
  ],
  overlapping: (x) => [
    x.asStrided(
      x.shape,
      x.shape.map(() => 1),
    ),
  ],
};

/** `state` is "grad", "computed" (it has a history), "exposed" (its `value` is held), "disposed", "lazy" or "sparse". */
export class TensorSpec {
  constructor(shape, dtype = "float32", more = {}) {
    Object.assign(this, { shape, dtype, fill: "normal", seed: 0, layout: "plain", state: "", data: undefined }, more);
  }

  with(changes) {
    return new TensorSpec(this.shape, this.dtype, { ...this, ...changes });
  }

  /** `data` repeats as often as the shape needs. */
  elements(count = countOf(this.shape)) {
    const [random, { data }, elements] = [randomOf(this.seed, count), this, new Float64Array(count)];
    for (let at = 0; at < count; at++) elements[at] = data?.length ? data[at % data.length] : FILLS[this.fill](random);
    return elements;
  }

  get text() {
    const data = this.data === undefined ? this.fill : `data ${[...this.data.slice(0, 4)].map((x) => +x.toFixed(2))}`;
    return `<${[`${this.dtype}[${this.shape}]`, data, this.layout.replace("plain", ""), this.state].join(" ").trim()}>`;
  }

  #dense() {
    const { shape, dtype } = this;
    if (dtype in BLOCKS) {
      const blocked = [
        ...shape
          .slice(0, -1)
          .slice(0, 3)
          .map((size) => Math.min(size, 4)),
        BLOCKS[dtype],
      ];
      if (countOf(blocked) === 0) return m.empty(blocked, dtype);
      // Small bytes make finite scales.
      const [random, length] = [randomOf(this.seed, 0), m.empty(blocked, dtype).toBytes().length];
      return m
        .frombuffer(
          Uint8Array.from({ length }, () => random.below(48)),
          dtype,
        )
        .view(blocked);
    }
    // A complex tensor has half the room, and a dim less.
    const hasRoom = shape.length < 62 && countOf(shape.map((size) => size || 1)) < 2 ** 29;
    if (!dtype.startsWith("complex")) return m.tensor(this.elements(), { shape, dtype });
    return m.tensor(this.elements(countOf(shape) * (hasRoom ? 2 : 1)), { shape, dtype: hasRoom ? dtype : "float32" });
  }

  #laidOut(world) {
    const dense = this.#dense();
    if (this.dtype in BLOCKS) return [this.layout === "transposed" ? dense.T : dense];
    if (dense.numel === 0 || dense.ndim > 61) return [dense];
    if (this.layout in OVERLAPS) return OVERLAPS[this.layout](dense);
    return LAYOUTS[world.relaid ? (this.layout === "plain" ? "stepped" : "plain") : this.layout](dense);
  }

  make(world) {
    if (world.flavour === "core") return world.ownCore(this.#inCore());
    if (this.state === "lazy" && !(this.dtype in BLOCKS) && !this.dtype.startsWith("complex")) {
      world.isLazy = true;
      return world.own(m.placeholder(this.shape, this.dtype));
    }
    let [tensor, outside] = m.tidy(() => this.#laidOut(world));
    if (world.flavour === "catniff" && this.dtype in catniff.TypedArray && tensor.numel > 0) {
      tensor = new catniff.Tensor(this.elements(), { shape: this.shape, dtype: this.dtype });
      if (this.layout === "transposed" && tensor.ndim > 1) tensor = tensor.transpose(0, 1);
    }
    if (outside !== undefined) world.guard(outside);
    const isTrainable = /^(b?float\d+|complex\d+)$/.test(this.dtype);
    if ((this.state === "grad" || this.state === "computed") && isTrainable) {
      tensor = tensor.detach();
      tensor.requiresGrad = true;
      world.leaves.push(tensor);
      if (this.state === "computed") tensor = world.own(tensor).mul(1);
    }
    if (this.state === "exposed" && !world.relaid && this.layout === "plain") tensor.value;
    const canBeSparse =
      world.flavour === "main" &&
      tensor.ndim > 0 &&
      tensor.ndim < 8 &&
      countOf(this.shape.map((size) => size || 1)) < 1e4;
    if (this.state === "sparse" && canBeSparse && !tensor.isQuantized())
      tensor = world.own(tensor).toSparse(1 + (this.seed % tensor.ndim));
    if (this.state === "disposed") tensor.dispose();
    return world.own(tensor);
  }

  #inCore() {
    const dtype = this.dtype.startsWith("complex") ? "float32" : this.dtype;
    const source = m.tidy(() => this.with({ dtype }).#dense());
    const bytes = source.toBytes();
    const tensor = new core.Tensor(new source.value.constructor(bytes.buffer), source.shape, dtype);
    if (this.state === "disposed") tensor.free();
    if (this.state === "disposed" || this.layout === "plain") return tensor;
    const view = tensor.permute([...source.shape.keys()].reverse());
    tensor.free();
    return view;
  }
}

export const isRecord = (value) =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/** The objects that were made from junk. They may come back in a result, and are not to be looked into. */
export const opaque = new WeakSet();
export const isPlain = (value) => !opaque.has(value) && (Array.isArray(value) || isRecord(value));

/** Applies `change` to each item in nested arrays and plain objects. */
export function mapLeaves(value, change) {
  if (!isPlain(value)) return change(value);
  if (Array.isArray(value)) return value.map((item) => mapLeaves(item, change));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapLeaves(item, change)]));
}

const isDescription = (value) => !opaque.has(value) && (value instanceof Made || value instanceof TensorSpec);
export const realize = (value, world) => mapLeaves(value, (leaf) => (isDescription(leaf) ? leaf.make(world) : leaf));

export function show(value) {
  if (opaque.has(value)) return "<junk>";
  if (isDescription(value)) return value.text;
  if (Array.isArray(value)) return `[${value.slice(0, 12).map(show).join(", ")}${value.length > 12 ? ", …" : ""}]`;
  if (isRecord(value)) return `{${Object.entries(value).map(([key, item]) => ` ${key}: ${show(item)}`)} }`;
  if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return `<function ${value.name}>`;
  return typeof value === "object" && value !== null ? `<${value.constructor?.name}>` : String(value);
}
