// What a random program may do next with a value `a`. A step that does not suit `a` does nothing.
import { ACTIVATIONS, ARITHMETIC, PREDICATES, REAL } from "./formulas.mjs";
import { categoryOf, resultType } from "./reference.mjs";
import { broadcast, product } from "./strided.mjs";

const namesOf = (formulas, arity) => Object.keys(formulas).filter((name) => formulas[name].slopes.length === arity);
const [EXACT, CURVES, BINARY] = [namesOf(ARITHMETIC, 1), namesOf(REAL, 1), namesOf(ARITHMETIC, 2)];
const POSITIVE = ["log", "log2", "log1p", "sqrt", "rsqrt", "reciprocal"];
const COMPARISONS = ["eq", "ne", ...Object.keys(PREDICATES).filter((name) => PREDICATES[name].f.length === 2)];
/** The most multiplications in one product, for the reference's sake. */
const MOST_PRODUCTS = 1.5e6;

/** `g` is a `Builder`. Each group is picked as often as any other. */
export function stepsOf(g) {
  const { op, pick, below, chance, fresh } = g;
  const dimOf = (a) => below(a.ndim);
  const dimsOf = (a) => [...a.shape.keys()].filter((_, __, all) => chance(0.5) || all.length === 1);
  const float = (a) => (a.format.isFloat ? a : op("cast", a, "float32"));
  const whole = (a) => (a.format.isFloat ? op("cast", a, "int32") : a);
  const numeric = (a) => (a.dtype === "bool" ? op("cast", a, "int32") : a);
  const number = (a) => pick(a.format.isFloat ? [0.5, 2, -1.25, 0, 3] : [0, 1, 2, 3, 7]);
  const thinned = (shape) => shape.map((size) => (chance(0.25) ? 1 : size)).slice(chance(0.3) ? 1 : 0);
  const meets = (a, b) => product(broadcast(a.shape, b.shape) ?? [Infinity]) <= g.most;
  const fitsIn = (a, b) => String(broadcast(a.shape, b.shape)) === String(a.shape);
  const partner = (a, fits = meets) =>
    chance(0.4) ? fresh(thinned(a.shape), chance(0.7) ? a.dtype : undefined) : pick(g.values.filter((b) => fits(a, b)));
  const like = (a, shape) =>
    g.values.findLast((b) => b.dtype === a.dtype && String(b.shape) === String(shape) && chance(0.5)) ??
    fresh(shape, a.dtype);
  const operand = (a, fits) => (chance(0.25) ? number(a) : numeric(partner(a, fits)));
  const mask = (a) => (chance(0.5) ? fresh(thinned(a.shape), "bool") : op("gt", a, 0));
  const indices = (shape, bound) => fresh(shape, pick(["int64", "int32"]), { bound });
  const grown = (a, by) => a.numel * by <= g.most;
  /** Calls `step(a, dim)` on a dim with at least `least` elements and at most `most`. */
  const along =
    (least, step, most = Infinity) =>
    (a) => {
      const dim = dimOf(a);
      if (a.shape[dim] >= least && a.shape[dim] <= most) step(a, dim);
    };
  /** A size for a new dim that multiplies the work by itself. */
  const width = (work) => pick(g.sizes.filter((size) => size <= 1 || size * work <= MOST_PRODUCTS));

  const pointwise = [
    (a) => op(pick(EXACT), numeric(a)),
    (a) => op(pick(CURVES.filter((name) => !POSITIVE.includes(name))), a),
    (a) => op(pick(POSITIVE), chance(0.1) ? a : op("add", op("abs", numeric(a)), 0.5)),
    (a) => op(pick(Object.keys(ACTIVATIONS)), float(a)),
    (a) => op("clamp", numeric(a), a.format.isFloat ? -1.5 : 1, 3),
    (a) => op("cast", a, pick(g.dtypes)),
    (a) => op(pick(["logicalNot", "isnan", "clone"]), a),
  ];

  const combined = [
    (a) => op(pick(BINARY), numeric(a), numeric(partner(a))),
    (a) => op(pick(BINARY), numeric(partner(a)), numeric(a)),
    (a) => op(pick(["add", "sub", "mul"]), numeric(a), number(a)),
    (a) => op("div", a, chance(0.1) ? partner(a) : op("add", op("abs", float(partner(a))), 1)),
    (a) => op(pick(COMPARISONS), a, partner(a)),
    (a) => op("where", mask(a), numeric(a), operand(a, fitsIn)),
    (a) => op("maskedFill", numeric(a), mask(a), number(a)),
    (a) => a.dtype === "bool" || op("addcmul", a, like(a, thinned(a.shape)), like(a, a.shape)),
    (a) => {
      const b = whole(a);
      op(pick(["bitwiseAnd", "bitwiseOr", "bitwiseXor"]), b, like(b, thinned(b.shape)));
    },
    (a) =>
      op(pick(["floorDivide", "remainder", "fmod"]), numeric(whole(a)), pick(a.dtype === "uint8" ? [3, 7] : [3, -7])),
    (a) => op("add", a, chance(0.8) ? op("exp", op("full", thinned(a.shape), 1, a.dtype)) : op("rand", a.shape)),
    () => g.repeat(),
  ];

  const views = [
    (a) => a.ndim > 1 && op("transpose", a, dimOf(a), dimOf(a)),
    (a) => op("permute", a, g.shuffled([...a.shape.keys()])),
    (a) => a.ndim < 4 && op("unsqueeze", a, below(a.ndim + 1)),
    along(1, (a, dim) => a.ndim > 1 && a.shape[dim] < 70 && op("select", a, dim, below(a.shape[dim]))),
    along(0, (a, dim) => {
      const start = Math.min(below(4), a.shape[dim] >> 1);
      op("narrow", a, dim, start, a.shape[dim] - start - Math.min(below(3), a.shape[dim] >> 2));
    }),
    (a) =>
      a.ndim > 0 &&
      op(
        "slice",
        a,
        a.shape.map(() => [undefined, undefined, pick([1, 1, 2, 3, -1, -2])]),
      ),
    (a) =>
      a.ndim < 4 &&
      grown(a, 6) &&
      op("expand", a, [2, ...a.shape.map((size, dim) => (dim === a.shape.indexOf(1) ? 3 : size))]),
    (a) => a.ndim > 2 && op("diagonal", a, 0, ...g.shuffled([...a.shape.keys()]).slice(0, 2)),
    along(3, (a, dim) => a.ndim < 4 && grown(a, 3) && op("unfold", a, dim, 2 + below(2), 1 + below(3))),
    (a) => g.reshape(a, pick([[a.numel], a.shape.toReversed(), [product(a.shape.slice(0, -1)), a.shape.at(-1) ?? 1]])),
  ];

  const copies = [
    along(0, (a, dim) => op("flip", a, [dim])),
    along(1, (a, dim) => op("roll", a, [1 + below(5)], [dim])),
    along(
      0,
      (a, dim) =>
        grown(a, 2) &&
        op(
          "repeat",
          a,
          a.shape.map((_, at) => (at === dim ? 2 : 1)),
        ),
    ),
    (a) => a.ndim > 1 && op("tril", a, below(5) - 2),
    (a) => a.ndim > 0 && grown(a, 2) && op("pad", a, [below(3), below(3)], "constant", 1),
    along(0, (a, dim) => grown(a, 2) && op("cat", [a, like(a, a.shape.with(dim, pick([a.shape[dim], 0, 1])))], dim)),
    along(1, (a, dim) => op("gather", a, dim, indices(a.shape.with(dim, pick([a.shape[dim], 1])), a.shape[dim]))),
    along(1, (a, dim) => op("indexSelect", a, dim, indices([below(a.shape[dim] + 2)], a.shape[dim]))),
    along(
      1,
      (a, dim) => a.dtype === "bool" || op("scatterAdd", like(a, a.shape), dim, indices(a.shape, a.shape[dim]), a),
    ),
    along(
      1,
      (a, dim) => a.dtype === "bool" || op("indexAdd", like(a, a.shape), dim, indices([a.shape[dim]], a.shape[dim]), a),
    ),
  ];

  /** Calls `step` on some dims that have at least `least` elements together. */
  const over = (least, step) => (a) => {
    const dims = dimsOf(a);
    if (dims.length > 0 && product(dims.map((dim) => a.shape[dim])) >= least) step(a, dims, chance(0.6));
  };
  const reductions = [
    over(0, (a, ...rest) => op("sum", a, ...rest)),
    over(1, (a, ...rest) => op("mean", float(a), ...rest)),
    over(1, (a, ...rest) => op(pick(["amax", "amin"]), a, ...rest)),
    over(0, (a, ...rest) => a.dtype === "uint8" || op(pick(["any", "all"]), a, ...rest)),
    over(1, (a, ...rest) => op("logsumexp", float(a), ...rest)),
    over(2, (a, dims, keepdim) => op("var", float(a), dims, true, keepdim)),
    along(
      0,
      (a, dim) => op(pick(["prod", "cumprod"]), op("clamp", numeric(a), a.dtype === "uint8" ? 0 : -2, 2), dim),
      17,
    ),
    along(0, (a, dim) => op("cumsum", a, dim)),
    along(1, (a, dim) => op(pick(["max", "min", "argmax", "argmin"]), numeric(a), dim)),
    along(0, (a, dim) => op("sort", numeric(a), dim, chance(0.5)), 300),
    along(1, (a, dim) => op("topk", numeric(a), 1 + below(Math.min(a.shape[dim], 9)), dim, chance(0.5))),
  ];

  /** Calls `step` on a float tensor with a rank in a range, and a last dim that is not empty. */
  const onRows = (least, most, step) => (a) =>
    a.ndim >= least && a.ndim <= most && a.shape.at(-1) > 0 && step(float(a), a.shape.at(-1));
  const finite = (a, shape) => fresh(shape, a.dtype, { isTame: true });
  /** An image of any shape, with some of `a`'s elements if it has enough. */
  function image(a, channels) {
    const side = g.most > 20_000 ? 25 : 13;
    const shape = [1 + below(2), channels, 3 + below(side), 3 + below(side)];
    if (a.numel < product(shape)) return fresh(shape, float(a).dtype);
    return g.reshape(op("narrow", g.reshape(float(a), [a.numel]), 0, 0, product(shape)), shape);
  }
  const layers = [
    along(0, (a, dim) => op(pick(["softmax", "logSoftmax"]), float(a), dim)),
    onRows(1, 4, (a, size) => op("layerNorm", a, [size], like(a, [size]), like(a, [size]), 2 ** -10)),
    onRows(1, 4, (a, size) => op("rmsNorm", a, [size], like(a, [size]), 2 ** -10)),
    onRows(2, 2, (a, size) => a.numel > 0 && op("crossEntropy", a, indices([a.shape[0]], size))),
    (a) => {
      if (a.ndim < 2 || a.dtype === "bool") return;
      const [depth, columns] = [a.shape.at(-1), width(a.numel)];
      if (product(a.shape.slice(0, -1)) * columns > g.most) return;
      op("matmul", a, like(a, pick([[depth], [depth, columns], [...thinned(a.shape.slice(0, -2)), depth, columns]])));
    },
    onRows(2, 4, (a, size) => {
      const outputs = width(a.numel);
      if (grown(a, outputs / size)) op("linear", a, like(a, [outputs, size]), like(a, [outputs]));
    }),
    onRows(3, 4, (a, size) => {
      const keys = a.shape.with(-2, Math.max(width(4 * a.numel), 1));
      if (a.numel > 0 && grown(a, keys.at(-2) / size) && product(keys) <= g.most)
        op("scaledDotProductAttention", a, like(a, keys), like(a, keys), { isCausal: chance(0.5) });
    }),
    (a) => {
      const [groups, depth, each] = pick([
        [1, 1, 3],
        [1, 3, 5],
        [2, 2, 3],
        [3, 1, 1],
        [5, 1, 2],
        [1, 8, 9],
      ]);
      const [x, kernel] = [
        image(a, groups * depth),
        pick([
          [3, 3],
          [3, 3],
          [1, 1],
          [2, 3],
        ]),
      ];
      const [padding, outputs] = [below(3), groups * each];
      const [weight, bias] = [finite(x, [outputs, depth, ...kernel]), finite(x, [outputs])];
      op("conv2d", x, weight, bias, pick([1, 1, 2]), padding, padding > 0 && chance(0.2) ? 2 : 1, groups);
    },
    (a) => op(pick(["maxPool2d", "avgPool2d"]), image(a, 1 + below(5)), 2 + below(2), 1 + below(3), below(2)),
  ];

  /** Calls `step` on `a` or a view of it that may be written. */
  const writing = (step) => (a) => {
    const count = g.values.push(g.writable(a));
    if (chance(0.5)) pick(views)(g.values.at(-1));
    const target = g.writable(g.values.at(-1));
    g.values.splice(count - 1, 1);
    step(target);
    // What the write changed is read next.
    g.values.push(a);
  };
  const update = (name, a, b) => {
    const isAllowed = a.dtype !== "bool" && categoryOf(resultType(a, b)) <= categoryOf(a.dtype);
    // A derivative would need the operand as it was before the write.
    if (isAllowed) op(name, a, g.hasGradients && b.storage === a.storage && name === "mul_" ? op("clone", b) : b);
  };
  const writes = [
    (a) => update(pick(["add_", "sub_", "mul_"]), a, operand(a, fitsIn)),
    (a) => op("copy_", a, partner(a, fitsIn)),
    (a) => op("fill_", a, a.dtype === "bool" ? 1 : number(a)),
    (a) =>
      a.dtype === "bool" ||
      op(`${pick(a.format.isFloat ? ["tanh", "sigmoid", "sin", "relu", "floor"] : ["neg", "abs"])}_`, a),
    (a) => a.dtype === "bool" || op("maskedFill_", a, fresh(thinned(a.shape), "bool"), number(a)),
    along(2, (a, dim) => {
      const [target, source] = g.shuffled([0, 1]).map((start) => op("narrow", a, dim, start, a.shape[dim] - 1));
      if (chance(0.5)) op("copy_", target, source);
      else update("add_", target, source);
    }),
    along(
      1,
      (a, dim) =>
        a.dtype === "bool" || op("scatterAdd_", a, dim, indices(a.shape, a.shape[dim]), fresh(a.shape, a.dtype)),
    ),
  ].map(writing);

  return [pointwise, pointwise, combined, combined, views, views, copies, reductions, layers, writes, writes];
}
