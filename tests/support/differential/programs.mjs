// Seeded random programs, as lists of instructions that both margay and the reference can run.
import { randomOf } from "../../fuzz/lib/random.mjs";
import { exact, FORMATS, recording, rounded } from "./cells.mjs";
import { REFERENCE } from "./reference.mjs";
import { stepsOf } from "./steps.mjs";
import { product, rowMajor, Strided, VIEWS } from "./strided.mjs";

/** On both sides of the vector widths and their small multiples. */
const SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 31, 32, 33, 63, 65, 130, 259];
const SPECIALS = [Number.NaN, Infinity, -Infinity, 0, -0, 100, -100, 20_000];
const MIXES = [
  ["float32"],
  ["float32"],
  ["float64"],
  ["float16"],
  ["bfloat16"],
  ["int32", "int64", "float32"],
  Object.keys(FORMATS),
];
/** Ops whose derivative needs no operand, which may therefore be written afterwards. */
const FORGETFUL = new Set([
  ...Object.keys(VIEWS),
  ..."add sub neg clone cast sum flip cat add_ sub_ copy_ fill_".split(" "),
]);

/** A large shape has enough elements for its ops to be shared among threads, and often a short dim. */
function shapeOf({ below, pick, chance, shuffled }, isLarge) {
  const shape = Array.from({ length: pick([1, 2, 2, 2, 3, 3, 4]) }, () => pick(SIZES));
  const room = isLarge ? 40_000 + below(30_000) : pick([60, 300, 1500]);
  while (product(shape) > room) shape[below(shape.length)] = pick(SIZES.slice(0, 6));
  if (isLarge) shape[0] *= Math.floor(room / product(shape));
  else if (chance(0.04)) shape[0] = 0;
  return shuffled(shape);
}

/** Row-major, or with its dims in another order, gaps between its rows and a step between its elements. */
function stridesOf({ chance, shuffled, below }, shape) {
  const order = chance(0.3) ? shuffled([...shape.keys()]) : [...shape.keys()];
  const [strides, gap] = [[], chance(0.2) ? 1 + below(3) : 0];
  let stride = chance(0.1) ? 2 : 1;
  for (const dim of order.toReversed()) {
    strides[dim] = stride;
    stride = stride * Math.max(shape[dim], 1) + gap;
  }
  return [strides, stride];
}

/** An input's storage in one round, and where the input starts in it. */
export function contentsOf({ seed, dtype, span, bound, specials, isCoarse }, round) {
  const { float, below, chance, pick } = randomOf(seed, round);
  const format = FORMATS[dtype];
  const draw = () => {
    if (bound !== undefined || dtype === "bool") return below(bound ?? 2);
    if (!format.isFloat)
      return (
        Math.max(format.min, 0) +
        (chance(specials) ? below(Math.min(format.max, 2 ** 40)) : below(19) - (format.min < 0 ? 9 : 0))
      );
    if (chance(specials)) return rounded(pick(SPECIALS), format);
    return rounded(isCoarse ? (below(97) - 48) / 16 : Math.fround(6 * float() - 3), format);
  };
  return { offset: below(6), values: Array.from({ length: span + 5 }, draw) };
}

function referenceInput(input, round) {
  const [{ dtype, shape, strides }, { offset, values }] = [input, contentsOf(input, round)];
  return new Strided(
    values.map((value) => exact(value, FORMATS[dtype])),
    dtype,
    shape,
    strides,
    offset,
  );
}

/** An argument that stands for the value with this number. */
class Ref {
  constructor(id) {
    this.id = id;
  }
}

const mapArguments = (args, change) =>
  args.map((arg) => (Array.isArray(arg) ? mapArguments(arg, change) : change(arg)));

/** Writes a program down while it runs it on the reference, whose shapes and dtypes the steps go by. */
class Builder {
  inputs = [];
  instructions = [];
  /** Every value, by its number. */
  all = [];
  /** The values that later steps may use. */
  values = [];
  leaves = [];
  /** Storages that must not be written: a derivative has saved them, or they may be shared. */
  frozen = new Set();

  constructor(seed, { isLarge = false, dtypes }) {
    Object.assign(this, randomOf(seed, 0));
    const { chance, pick } = this;
    this.dtypes = dtypes ?? pick(MIXES);
    this.sizes = chance(0.1) ? [0, ...SIZES] : SIZES;
    this.most = isLarge ? 150_000 : 5000;
    this.hasGradients = chance(0.5);
    this.hasSpecials = chance(0.25);
    this.isCoarse = chance(0.5);
  }

  shuffled = (list) =>
    list
      .map((item) => [this.float(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);

  fresh = (shape, dtype = this.pick(this.dtypes), { bound, isTame = false } = {}) => {
    const [strides, span] = stridesOf(this, shape);
    const specials = this.hasSpecials && !isTame ? Math.min(0.1, 3 / span) : 0;
    const input = {
      id: this.all.length,
      seed: this.below(2 ** 30),
      dtype,
      shape,
      strides,
      span,
      bound,
      specials,
      isCoarse: this.isCoarse,
    };
    this.inputs.push(input);
    this.all.push(referenceInput(input, 0));
    if (bound !== undefined) return this.all.at(-1);
    if (!this.hasGradients) return this.values[this.values.push(this.all.at(-1)) - 1];
    const value = this.op("detach", this.all.at(-1));
    if (value.format.isFloat && this.chance(0.7)) this.leaves.push(this.op("requiresGrad_", value));
    return value;
  };

  op = (name, ...args) => {
    const results = [REFERENCE[name](...args)].flat();
    const ids = results.map((result) => this.all.push(result) - 1);
    const refer = (arg) => (arg instanceof Strided ? new Ref(this.all.indexOf(arg)) : arg);
    this.instructions.push({ name, args: mapArguments(args, refer), ids });
    if (this.hasGradients && !FORGETFUL.has(name))
      for (const value of [...args.flat(), ...results]) this.frozen.add(value?.storage);
    this.values.push(...results);
    return results[0];
  };

  /** An earlier op again, whose operands may have been written since. */
  repeat() {
    const { name, args } = this.pick(this.instructions) ?? { name: "_" };
    if (!name.endsWith("_") && name !== "detach" && name !== "reshape") this.op(name, ...resolve(args, this.all));
  }

  /** Whether `reshape` copies depends on the strides of results, which are margay's to choose. */
  reshape(a, shape) {
    const source = this.inputs.find(({ id }) => this.all[id].storage === a.storage);
    if (source !== undefined && String(a.strides) === String(rowMajor(a.shape))) return this.op("view", a, shape);
    const result = this.op("reshape", a, shape);
    this.frozen.add(a.storage).add(result.storage);
    return result;
  }

  writable(a) {
    const overlaps = new Set(a.places()).size < a.numel || a.strides.includes(0);
    return overlaps || this.frozen.has(a.storage) ? this.op("clone", a) : a;
  }
}

const resolve = (args, values) => mapArguments(args, (arg) => (arg instanceof Ref ? values[arg.id] : arg));

/**
 * `{ inputs, instructions, results }`: `results` has the numbers of a few values, for a run that keeps no others.
 * `isLarge` makes fewer ops on more elements, and `dtypes` limits those of the inputs.
 */
export function randomProgram(seed, options = {}) {
  const g = new Builder(seed, options);
  const steps = stepsOf(g);
  g.fresh(shapeOf(g, options.isLarge));
  const length = options.isLarge ? 4 + g.below(8) : 5 + g.below(30);
  while (g.instructions.length < length) {
    const a = g.chance(0.25) ? g.pick(g.values) : g.values.at(-1 - g.below(Math.min(g.values.length, 2)));
    g.pick(g.pick(steps))(options.isLarge && a.numel < 10_000 ? g.values[0] : a);
  }
  const results = [g.values.at(-1), g.pick(g.values), g.pick(g.values)];
  if (g.leaves.length > 0) {
    const outputs = results.filter(({ format }) => format.isFloat);
    g.hasGradients = false;
    const seeds = outputs.map(({ shape, dtype }) => g.fresh(shape, dtype, { isTame: true }));
    const count = g.all.length;
    recording(true, () => g.op("grad", outputs, g.leaves, seeds));
    results.push(...g.all.slice(count));
  }
  const { inputs, instructions } = g;
  return { seed, options, inputs, instructions, results: results.map((value) => g.all.indexOf(value)) };
}

/** Runs a program's instructions through `call(name, args)` on its inputs, and gives every value by its number. */
export function interpret({ inputs, instructions }, given, call) {
  const values = [];
  for (const [at, { id }] of inputs.entries()) values[id] = given[at];
  for (const { name, args, ids } of instructions) {
    const results = [call(name, resolve(args, values))].flat();
    for (const [at, id] of ids.entries()) values[id] = results[at];
  }
  return values;
}

/** What a program's values must be in a round. */
export function expectedOf(program, round) {
  const given = program.inputs.map((input) => referenceInput(input, round));
  const hasGradients = program.instructions.at(-1).name === "grad";
  return recording(hasGradients, () => interpret(program, given, (name, args) => REFERENCE[name](...args)));
}

export function listingOf({ inputs, instructions }) {
  const show = (arg) =>
    arg instanceof Ref ? `%${arg.id}` : Array.isArray(arg) ? `[${arg.map(show).join(", ")}]` : JSON.stringify(arg);
  return [
    ...inputs.map(({ id, dtype, shape, strides }) => `%${id}: ${dtype} ${show(shape)} by ${show(strides)}`),
    ...instructions.map(
      ({ name, args, ids }) => `${ids.map((id) => `%${id}`).join(", ")} = ${name}(${args.map(show).join(", ")})`,
    ),
  ].join("\n");
}
