// A plain implementation of the ops that random programs use, with margay's names and arguments. It shares no code with
// margay, and takes only the arguments that `steps.mjs` gives it.
import {
  apply,
  backward,
  Cell,
  cast,
  choose,
  dot,
  exact,
  FORMATS,
  gradientOf,
  isSure,
  promoted,
  rank,
  settle,
} from "./cells.mjs";
import { ACTIVATIONS, ARITHMETIC, AT_LEAST, AT_MOST, PREDICATES, REAL, WHOLE } from "./formulas.mjs";
import { broadcast, COPIES, product, Strided, tabulate, VIEWS } from "./strided.mjs";

const { add, sub, mul } = ARITHMETIC;
const { bool } = FORMATS;
const DTYPES = Object.keys(FORMATS);

/** 0 for bool, 1 for integers and 2 for floats. */
export const categoryOf = (dtype) => (FORMATS[dtype].isFloat ? 2 : Number(dtype !== "bool"));

function promote(a, b) {
  const pair = { "int8,uint8": "int16", "bfloat16,float16": "float32" }[[a, b].sort()];
  return pair ?? DTYPES[Math.max(DTYPES.indexOf(a), DTYPES.indexOf(b))];
}

/** Numbers yield to 0-d tensors, and those to the rest, unless their category is higher. */
export function resultType(...operands) {
  const dtypeOf = (x) => x.dtype ?? (Number.isInteger(x) ? "int64" : "float32");
  return [0, 1, 2]
    .map((priority) => operands.filter((x) => (typeof x === "number" ? 0 : Math.min(x.ndim, 1) + 1) === priority))
    .filter((group) => group.length > 0)
    .map((group) => group.map(dtypeOf).reduce(promote))
    .reduce((lower, higher) => (categoryOf(lower) > categoryOf(higher) ? lower : higher));
}

const asTensor = (x) => (typeof x === "number" ? new Strided([exact(x)], "float64", []) : x);
const asFloat = (dtype) => (FORMATS[dtype].isFloat ? dtype : "float32");

/** `make(format, ...cells)` for each element of operands that broadcast, and that meet in the dtype `meeting`. */
function zip(operands, meeting, make, dtype = meeting) {
  const tensors = operands.map(asTensor);
  const [shape, format] = [broadcast(...tensors.map((x) => x.shape)), FORMATS[meeting]];
  const [a, b, c] = tensors.map((x) =>
    VIEWS.expand(x, shape)
      .cells()
      .map((cell) => promoted(cell, format)),
  );
  return new Strided(
    a.map((cell, at) => make(FORMATS[dtype], cell, b?.[at], c?.[at])),
    dtype,
    shape,
  );
}

function pointwise(formulas, meetingOf, dtype) {
  const opOf =
    (formula) =>
    (...operands) =>
      zip(operands, meetingOf(resultType(...operands)), (format, a, b) => apply(formula, format, a, b), dtype);
  return Object.fromEntries(Object.entries(formulas).map(([name, formula]) => [name, opOf(formula)]));
}

const POINTWISE = {
  ...pointwise({ ...ARITHMETIC, ...WHOLE }, (dtype) => dtype),
  ...pointwise({ ...REAL, ...ACTIVATIONS }, asFloat),
  ...pointwise(PREDICATES, (dtype) => dtype, "bool"),
  eq: (a, b) => POINTWISE.logicalAnd(POINTWISE.le(a, b), POINTWISE.ge(a, b)),
  ne: (a, b) => POINTWISE.logicalNot(POINTWISE.eq(a, b)),
  clamp: (a, low, high) =>
    zip([a, low, high], resultType(a, low, high), (format, x, min, max) =>
      apply(AT_MOST, format, apply(AT_LEAST, format, x, min), max),
    ),
  addcmul: (a, b, c) =>
    zip([a, b, c], resultType(a, b, c), (format, x, y, z) =>
      cast(apply(add, format.inner, x, apply(mul, format.inner, y, z)), format),
    ),
  where(condition, a, b) {
    const shape = broadcast(condition.shape, asTensor(a).shape, asTensor(b).shape);
    const conditions = VIEWS.expand(condition, shape).cells().values();
    return zip([VIEWS.expand(asTensor(a), shape), b], resultType(a, b), (format, x, y) =>
      choose(format, conditions.next().value, x, y),
    );
  },
  maskedFill: (a, mask, value) => POINTWISE.where(mask, value, a),
  rand: (shape) => tabulate("float32", shape, () => new Cell(0.5, 0.5, FORMATS.float32)),
};

/** The cells along some dims, one list for each index of the others; and the others. */
function linesOf(a, dims) {
  const others = [...a.shape.keys()].filter((dim) => !dims.includes(dim));
  const [count, length] = [others, dims].map((list) => product(list.map((dim) => a.shape[dim])));
  const cells = VIEWS.permute(a, [...others, ...dims]).cells();
  return [Array.from({ length: count }, (_, at) => cells.slice(at * length, (at + 1) * length)), others];
}

/** An op that makes one cell of each line. */
const reduction =
  (fold, dtypeOf = (dtype) => dtype) =>
  (a, dims, keepdim) => {
    const [list, dtype] = [[dims].flat(), dtypeOf(a.dtype)];
    const shape = a.shape.flatMap((size, dim) => (!list.includes(dim) ? [size] : keepdim ? [1] : []));
    return new Strided(
      linesOf(a, list)[0].map((line) => cast(fold(FORMATS[dtype], line), FORMATS[dtype])),
      dtype,
      shape,
    );
  };

/** A tensor with each line along a dim replaced by `length` cells. */
function mapLines(a, dim, change, dtype = a.dtype, length = a.shape[dim]) {
  const [lines, others] = linesOf(a, [dim]);
  const cells = lines.flatMap((line) => change(FORMATS[dtype], line).map((cell) => cast(cell, FORMATS[dtype])));
  const moved = new Strided(cells, dtype, [...others.map((at) => a.shape[at]), length]);
  return COPIES.clone(
    VIEWS.permute(
      moved,
      [...a.shape.keys()].map((at) => [...others, dim].indexOf(at)),
    ),
  );
}

const widened = (dtype) => (FORMATS[dtype].isFloat ? dtype : "int64");
const meanOf = ({ inner }, line, count = line.length) => apply(REAL.div, inner, dot(inner, line), exact(count));
const squares = ({ inner }, line) => line.map((cell) => apply(ARITHMETIC.square, inner, cell));
const minus = ({ inner }, line, centre) => line.map((cell) => apply(sub, inner, cell, centre));
const centred = (format, line) => minus(format, line, meanOf(format, line));
const largest = (line) => line.reduce((most, { value }) => Math.max(most, value), -Infinity);

function running(formula, format, line) {
  // Halves are carried in at least single precision.
  const { inner } = format.bits < 23 ? FORMATS.float32 : format;
  let last;
  return line.map((cell) => (last = last === undefined ? cast(cell, inner) : apply(formula, inner, last, cell)));
}

/** A line less `shift`, its exponentials, and their sum. */
function exponentials(format, line, shift = largest(line)) {
  const shifted = minus(format, line, exact(shift));
  const powers = shifted.map((cell) => apply(REAL.exp, format.inner, cell));
  return [shifted, powers, dot(format.inner, powers)];
}

function softmax(format, line) {
  const [, powers, total] = exponentials(format, line);
  return powers.map((cell) => apply(REAL.div, format.inner, cell, total));
}

function logSoftmax(format, line) {
  const [shifted, , total] = exponentials(format, line);
  return minus(format, shifted, apply(REAL.log, format.inner, total));
}

function logsumexp(format, line) {
  const shift = Number.isFinite(largest(line)) ? largest(line) : 0;
  return apply(add, format.inner, apply(REAL.log, format.inner, exponentials(format, line, shift)[2]), exact(shift));
}

function normalized(format, line, eps, weight, bias) {
  const { inner } = format;
  const scale = apply(REAL.rsqrt, inner, apply(add, inner, meanOf(format, squares(format, line)), exact(eps)));
  return line.map((cell, at) => {
    const scaled = apply(mul, inner, apply(mul, inner, cell, scale), weight.at(at));
    return bias === undefined ? scaled : apply(add, inner, scaled, bias.at(at));
  });
}

/** The values and the indices of the first `length` of each line, in an order. */
function ranked(a, dim, length, order) {
  const part = (at) => (_, line) => {
    const place = rank(a.format, line, order);
    return Array.from({ length }, (_, k) => place(k)[at]);
  };
  return [mapLines(a, dim, part(0), a.dtype, length), mapLines(a, dim, part(1), "int64", length)];
}

const extreme = (descending) => (a, dim) =>
  ranked(a, dim, 1, { descending, nanFirst: true }).map((x) => COPIES.clone(VIEWS.select(x, dim, 0)));
const bound = (descending) =>
  reduction((format, line) => rank(format, line, { descending, nanFirst: true, shares: true })(0)[0]);
const truths = (formula, start) =>
  reduction(
    (_, line) => line.reduce((a, b) => apply(formula, bool, a, b), exact(start, bool)),
    () => "bool",
  );

const ALONG_DIMS = {
  sum: reduction((format, line) => dot(format, line), widened),
  mean: reduction(meanOf),
  prod: reduction((format, line) => running(mul, format, line).at(-1) ?? exact(1), widened),
  amax: bound(true),
  amin: bound(false),
  any: truths(PREDICATES.logicalOr, 0),
  all: truths(PREDICATES.logicalAnd, 1),
  logsumexp: reduction(logsumexp),
  var: (a, dims, _unbiased, keepdim) =>
    reduction((format, line) => meanOf(format, squares(format, centred(format, line)), line.length - 1))(
      a,
      dims,
      keepdim,
    ),
  max: extreme(true),
  min: extreme(false),
  argmax: (a, dim) => extreme(true)(a, dim)[1],
  argmin: (a, dim) => extreme(false)(a, dim)[1],
  sort: (a, dim, descending) => ranked(a, dim, a.shape[dim], { descending }),
  topk: (a, k, dim, descending) => ranked(a, dim, k, { descending }),
  cumsum: (a, dim) => mapLines(a, dim, (format, line) => running(add, format, line), widened(a.dtype)),
  cumprod: (a, dim) => mapLines(a, dim, (format, line) => running(mul, format, line), widened(a.dtype)),
  softmax: (a, dim) => mapLines(a, dim, softmax),
  logSoftmax: (a, dim) => mapLines(a, dim, logSoftmax),
  layerNorm: (a, _shape, weight, bias, eps) =>
    mapLines(a, a.ndim - 1, (format, line) => normalized(format, centred(format, line), eps, weight, bias)),
  rmsNorm: (a, _shape, weight, eps) => mapLines(a, a.ndim - 1, (format, line) => normalized(format, line, eps, weight)),
  crossEntropy(a, labels) {
    const picked = linesOf(a, [1])[0].map((line, at) => logSoftmax(a.format, line)[labels.at(at).value]);
    return new Strided([cast(meanOf(a.format, picked, -picked.length), a.format)], a.dtype, []);
  },
  scatterAdd(a, dim, picks, source) {
    const [{ storage }, added] = [COPIES.clone(a), source.cells()];
    const places = new Strided([...storage.keys()], a.dtype, a.shape);
    for (const [at, place] of COPIES.gather(places, dim, picks).storage.entries())
      storage[place] = apply(add, a.format.inner, storage[place], added[at]);
    return new Strided(
      storage.map((cell) => cast(cell, a.format)),
      a.dtype,
      a.shape,
    );
  },
  indexAdd: (a, dim, picks, source) =>
    ALONG_DIMS.scatterAdd(
      a,
      dim,
      picks.view(
        source.shape,
        a.shape.map((_, at) => (at === dim ? picks.strides[0] : 0)),
      ),
      source,
    ),
};

/** `make(row, column, index)` for the rows of `a` and of `b`, whose batch dims broadcast. */
function pairRows(a, b, make) {
  const batch = broadcast(a.shape.slice(0, -2), b.shape.slice(0, -2));
  const [rows, columns] = [a, b].map(
    (x) => linesOf(VIEWS.expand(x, [...batch, ...x.shape.slice(-2)]), [batch.length + 1])[0],
  );
  const [height, width] = [a.shape.at(-2), b.shape.at(-2)];
  return tabulate(a.dtype, [...batch, height, width], (index, flat) =>
    make(rows[Math.floor(flat / width)], columns[Math.floor(flat / width / height) * width + index.at(-1)], index),
  );
}

const flipped = (a) => VIEWS.transpose(a, a.ndim - 2, a.ndim - 1);

/** For a kernel that may skip or add products with zero, which decides what becomes of an infinity. */
function sureOnly(a) {
  const doubt = (cell) => settle(0, Infinity, a.format, (pass) => pass(cell, Number.NaN, 0));
  return new Strided(
    a.cells().map((cell) => (isSure(cell) ? cell : doubt(cell))),
    a.dtype,
    a.shape,
  );
}

/** `make(index, taps)` over `[batch, channels, rows, columns]`; a tap is `[i, j, row, column]`, inside the image. */
function slide(a, channels, kernel, stride, padding, dilation, make) {
  const sizes = kernel.map(
    (size, at) => Math.floor((a.shape[2 + at] + 2 * padding - dilation * (size - 1) - 1) / stride) + 1,
  );
  const along = (at, start) =>
    Array.from({ length: kernel[at] }, (_, k) => [k, start * stride - padding + k * dilation]).filter(
      ([, place]) => place >= 0 && place < a.shape[2 + at],
    );
  return tabulate(a.dtype, [a.shape[0], channels, ...sizes], (index) =>
    cast(
      make(
        index,
        along(0, index[2]).flatMap(([i, row]) => along(1, index[3]).map(([j, column]) => [i, j, row, column])),
      ),
      a.format,
    ),
  );
}

const pooling = (fold) => (a, size, stride, padding) =>
  slide(a, a.shape[1], [size, size], stride, padding, 1, ([n, c], taps) =>
    fold(
      a.format,
      taps.map(([, , row, column]) => a.at(n, c, row, column)),
      size * size,
    ),
  );

const PRODUCTS = {
  matmul: (a, b) =>
    b.ndim === 1
      ? COPIES.clone(VIEWS.select(PRODUCTS.matmul(a, VIEWS.unsqueeze(b, 1)), a.ndim - 1, 0))
      : pairRows(a, flipped(b), (row, column) => dot(a.format, row, column)),
  linear: (a, weight, bias) =>
    pairRows(a, weight, (row, column, index) =>
      cast(apply(add, a.format.inner, dot(a.format.inner, row, column), bias.at(index.at(-1))), a.format),
    ),
  scaledDotProductAttention(query, key, value, { isCausal }) {
    const [{ format }, scale] = [query, exact(1 / Math.sqrt(query.shape.at(-1)))];
    const scores = pairRows(sureOnly(query), sureOnly(key), (row, column, index) => {
      const score = apply(mul, format.inner, dot(format.inner, row, column), scale);
      return isCausal && index.at(-1) > index.at(-2) ? apply(add, format.inner, score, exact(-Infinity)) : score;
    });
    const weights = linesOf(scores, [scores.ndim - 1])[0].flatMap((line) => softmax(format, line));
    return pairRows(new Strided(weights, query.dtype, scores.shape), flipped(sureOnly(value)), (row, column) =>
      dot(format, row, column),
    );
  },
  conv2d(a, weight, bias, stride, padding, dilation, groups) {
    const [outputs, depth, ...kernel] = weight.shape;
    // Winograd's method mixes the rounding errors of neighbours.
    const peak = a
      .cells()
      .filter(isSure)
      .reduce((most, cell) => Math.max(most, Math.abs(cell.value) + cell.radius), 0);
    const slack = 16 * a.format.work * peak * depth * product(kernel);
    return slide(a, outputs, kernel, stride, padding, dilation, ([n, out], taps) => {
      const [first, left, right] = [Math.floor(out / (outputs / groups)) * depth, [], []];
      for (let c = 0; c < depth; c++) {
        for (const [i, j, row, column] of taps) {
          left.push(a.at(n, first + c, row, column));
          right.push(weight.at(out, c, i, j));
        }
      }
      return apply(add, a.format.inner, dot(a.format.inner, left, right, slack), bias.at(out));
    });
  },
  maxPool2d: pooling((format, line) => rank(format, line, { descending: true })(0)[0]),
  avgPool2d: pooling(meanOf),
};

/** Reads all of `source` before it writes, so the two may overlap. */
function write(target, source) {
  const cells = VIEWS.expand(asTensor(source), target.shape).cells();
  for (const [at, place] of target.places().entries()) target.storage[place] = cast(cells[at], target.format);
  return target;
}

const PURE = { ...VIEWS, ...COPIES, ...POINTWISE, ...ALONG_DIMS, ...PRODUCTS };

export const REFERENCE = {
  ...PURE,
  ...Object.fromEntries(
    Object.entries(PURE).map(([name, op]) => [`${name}_`, (a, ...rest) => write(a, op(a, ...rest))]),
  ),
  copy_: write,
  fill_: write,
  requiresGrad_: (a) => a,
  grad(outputs, leaves, seeds) {
    backward(
      outputs.flatMap((x) => x.cells()),
      seeds.flatMap((x) => x.cells()),
    );
    return leaves.map((leaf) => new Strided(leaf.cells().map(gradientOf), leaf.dtype, leaf.shape));
  },
};
