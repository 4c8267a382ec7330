// Makes arguments from declared types, and changes valid calls a little or a lot.
import { COMMON_DTYPES, callback, DTYPES, EDGE_INTS, EDGE_NUMBERS, EDGE_SHAPES, junk } from "./junk.mjs";
import { countOf, FILLS, isRecord, LAYOUTS, Made, mapLeaves, OVERLAPS, opaque, TensorSpec } from "./values.mjs";

const SIZES = [0, 1, 1, 2, 3, 4, 5, 8, 9, 17, 33];
const MOST_ELEMENTS = 5000;
const STATES = ["grad", "grad", "computed", "exposed", "disposed", "lazy", "sparse"];

const isTensor = (value) => value instanceof TensorSpec;
const listOf = (length, item) => Array.from({ length }, item);
const anyDType = (random) => random.pick(random.chance(0.6) ? COMMON_DTYPES : DTYPES);

function reshaped(spec, shape) {
  const span = countOf(shape.map((size) => size || 1));
  return countOf(shape) <= MOST_ELEMENTS && span < 2 ** 31 && shape.length <= 64 ? spec.with({ shape }) : spec;
}

export function anyTensor(random) {
  const shape = listOf(random.pick([0, 1, 1, 2, 2, 2, 3, 4]), () => random.pick([1, 2, 2, 3, 3, 4]));
  return new TensorSpec(shape, "float32", { seed: random.below(99), fill: random.pick(["normal", "unit"]) });
}

function wholeFor(random, name, { shape }) {
  if (/^(start|end)?dim(ension|s|\d)?$|^source$|^destination$/i.test(name))
    return random.below(2 * shape.length) - shape.length;
  return random.pick([0, 1, 1, 1, 2, 2, 3]);
}

/** A value of each declared type, that has a fair chance to suit a tensor `like`. */
const BY_TYPE = {
  Tensor: (random, _, like) => like.with({ seed: random.below(99), data: undefined }),
  Tensors: (random, name, like) => listOf(1 + random.below(3), () => BY_TYPE.Tensor(random, name, like)),
  Indices: (random, name, { shape }) =>
    new TensorSpec(random.pick([shape, [Math.min(shape[0] ?? 1, 40)]]), /mask/i.test(name) ? "bool" : "int64", {
      fill: "index",
    }),
  Int: wholeFor,
  Ints: (random, name, like) => listOf(random.pick([1, 2, like.shape.length]), () => wholeFor(random, name, like)),
  Dims: (random, name, like) => BY_TYPE[random.pick(["Int", "Int", "Ints"])](random, name, like),
  number: (random) => random.pick([0, 0.1, 0.5, 1, 2, 3]),
  numbers: (random) => listOf(1 + random.below(2), () => random.pick([0.5, 1, 2])),
  boolean: (random) => random.chance(0.5),
  string: (random) => random.pick(["relu", "ii", "...i->i", "a."]),
  DType: anyDType,
  function: (random) => callback(random, (value) => value),
};

export function valueFor(random, { name, types }, like) {
  const type = types.length === 0 ? random.pick(["Dims", "Tensor"]) : random.pick(types);
  return type in BY_TYPE ? BY_TYPE[type](random, name, like) : JSON.parse(type);
}

/** Arguments for the required parameters, and for some of the others. */
export function argumentsFor(random, parameters) {
  const like = anyTensor(random);
  const isGiven = ({ required }) => required || random.chance(0.25);
  return parameters.map((parameter) => (isGiven(parameter) ? valueFor(random, parameter, like) : undefined));
}

/** A tensor that was made earlier for the same call, or a view that overlaps it. In a relaid run it is a copy. */
function alias(random) {
  const [at, kind] = [random.below(4), random.pick(["itself", "itself", "reversed", "transposed", "first row"])];
  return new Made(`<tensor ${at}, ${kind}>`, (world) => {
    const source = world.tensors[at % world.tensors.length];
    if (!source?.hasData || source.isQuantized() || world.flavour !== "main") return source;
    const views = { reversed: () => source.at("::-1"), transposed: () => source.T, "first row": () => source.at(":1") };
    const view = kind === "itself" || source.ndim === 0 ? source : world.own(views[kind]());
    return world.relaid ? world.own(view.clone()) : view;
  });
}

const TENSOR_CHANGES = [
  (random, spec) => spec.with({ dtype: anyDType(random) }),
  (random, spec) => spec.with({ layout: random.pick(Object.keys(LAYOUTS)) }),
  (random, spec) => spec.with({ layout: random.pick(Object.keys(OVERLAPS)) }),
  (random, spec) => spec.with({ fill: random.pick(Object.keys(FILLS)), data: undefined, seed: random.below(99) }),
  (random, spec) => spec.with({ fill: "edges", data: undefined, seed: random.below(999) }),
  (random, spec) => spec.with({ state: random.pick(STATES) }),
  (random, spec) => reshaped(spec, random.pick(EDGE_SHAPES)),
  (random, spec) => reshaped(spec, spec.shape.toSpliced(random.below(spec.shape.length), 1, random.pick(SIZES))),
  (random, spec) => reshaped(spec, spec.shape.toSpliced(random.below(spec.shape.length), 1)),
  (random, spec) => reshaped(spec, spec.shape.toSpliced(random.below(spec.shape.length + 1), 0, random.below(3))),
  alias,
];

/** A value near to `value`, and mostly of its type. */
export function changed(random, value) {
  if (random.chance(0.15) || opaque.has(value)) return junk(random);
  if (isTensor(value)) return random.pick(TENSOR_CHANGES)(random, value);
  if (typeof value === "number") {
    const pool = Number.isInteger(value) && random.chance(0.8) ? EDGE_INTS : EDGE_NUMBERS;
    return random.chance(0.3) ? value + random.pick([-1, 1]) : random.pick(pool);
  }
  if (typeof value === "boolean") return !value;
  if (DTYPES.includes(value)) return anyDType(random);
  if (Array.isArray(value) && value.length > 0) {
    const at = random.below(value.length);
    if (random.chance(0.7)) return value.with(at, changed(random, value[at]));
    if (random.chance(0.3)) return new Array(value.length).fill(changed(random, value[at]));
    return random.chance(0.5) ? value.toSpliced(at, 1) : value.toSpliced(at, 0, value[at]);
  }
  if (isRecord(value) && Object.keys(value).length > 0) {
    const key = random.pick(Object.keys(value));
    return { ...value, [key]: changed(random, value[key]) };
  }
  return junk(random);
}

const eachTensor = (values, change) => mapLeaves(values, (leaf) => (isTensor(leaf) ? change(leaf) : leaf));
const firstTensor = (random, values) => values.flat().find(isTensor) ?? anyTensor(random);

/** These change all the tensors alike, so that the call often stays valid. */
const JOINT_CHANGES = [
  (random, values, from = 1 + random.below(4), to = random.pick(SIZES)) =>
    eachTensor(values, (spec) =>
      reshaped(
        spec,
        spec.shape.map((size) => (size === from ? to : size)),
      ),
    ),
  (random, values, dtype = anyDType(random)) =>
    eachTensor(values, (spec) => (spec.dtype.startsWith("float") ? spec.with({ dtype }) : spec)),
  (random, values, size = random.below(3)) => eachTensor(values, (spec) => reshaped(spec, [size, ...spec.shape])),
  (random, values) => eachTensor(values, (spec) => spec.with({ layout: random.pick(Object.keys(LAYOUTS)) })),
  (random, values) => eachTensor(values, (spec) => spec.with({ state: random.pick(["grad", "computed"]) })),
];

function changedOnce(random, values, parameters) {
  const roll = random.float();
  if (roll < 0.4) return random.pick(JOINT_CHANGES)(random, values);
  if (roll < 0.65 && parameters.length > 0) {
    const [at, result] = [random.below(parameters.length), [...values]];
    const value = valueFor(random, parameters[at], firstTensor(random, values));
    result[at] = random.chance(0.5) ? value : changed(random, value);
    return [...result];
  }
  if (roll < 0.97 && values.length > 0) {
    const at = random.below(values.length);
    return values.with(at, changed(random, values[at]));
  }
  return random.chance(0.5) ? values.slice(0, -1) : [...values, junk(random)];
}

/** Makes up to three changes. */
export function mutated(random, values, parameters = []) {
  let result = values;
  for (let left = random.pick([0, 1, 1, 1, 2, 2, 3]); left > 0; left--)
    result = changedOnce(random, result, parameters);
  return result;
}

/** Puts keyword arguments in their places, where they all have one. */
export function byPosition(values, parameters) {
  const [options, names] = [values.at(-1), parameters.map(({ name }) => name)];
  if (!isRecord(options) || names.length === 0 || !Object.keys(options).every((key) => names.includes(key)))
    return values;
  return names.map((name, at) => options[name] ?? (at < values.length - 1 ? values[at] : undefined));
}

/** Now and then gives the last arguments by name, and adds `out` or the options of a factory. */
export function spelled(random, values, parameters) {
  if (parameters.length === 0 || values.length > parameters.length || random.chance(0.8)) return values;
  const cut = 1 + random.below(parameters.length);
  const options = Object.fromEntries(values.slice(cut).map((value, at) => [parameters[cut + at].name, value]));
  const like = firstTensor(random, values);
  if (random.chance(0.4)) options.out = random.chance(0.4) ? like : changed(random, like);
  else if (random.chance(0.1)) options[random.pick(["requiresGrad", "device", "name"])] = junk(random);
  return [...values.slice(0, cut), options];
}
