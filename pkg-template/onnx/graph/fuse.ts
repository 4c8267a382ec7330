// Finds the norms, activations, attention and layers that exporters spell out, and puts margay's fused ops in their place.
import type { Operator } from "../operators/define.js";
import { Affine, FoldedNorm, Norm, SpeltAttention } from "../operators/fused.js";
import { OPERATORS } from "../operators/index.js";
import { numbersOf, Small } from "../values.js";
import { constant, type Graph, type Value } from "./graph.js";
import { become, eitherWay, isNear, madeBy, numberIn, type Pattern, type Rewriter, rewrite } from "./rewriter.js";

type Maybe = Value | undefined;

const standard = (type: string) => [type, OPERATORS.get(type) as Operator] as const;
const isStored = (value: Value): boolean => value.stored !== undefined;

/** What a value is a whole power of. */
function baseOf(value: Maybe, exponent: number): Maybe {
  const [power, product] = [madeBy(value, "Pow"), madeBy(value, "Mul")];
  if (power) return numberIn(power.inputs[1]) === exponent ? power.inputs[0] : undefined;
  return eitherWay(product, (a, b) => (exponent === 2 ? b : baseOf(b, exponent - 1)) === a && a);
}

/** The input and the axes of a mean that keeps its dims. */
function meanOf(value: Maybe): { x: Maybe; axes: number[] } | undefined {
  const node = madeBy(value, "ReduceMean");
  const known = node?.inputs[1]?.known;
  const axes = known ? numbersOf(known) : (node?.attributes.axes as number[] | undefined);
  return node?.attributes.keepdims && axes?.length && new Set(axes).size === axes.length
    ? { x: node.inputs[0], axes }
    : undefined;
}

/** `x / sqrt(mean(x²) + epsilon)`, which is a layer norm if `x` has had its mean taken off, and otherwise an RMS norm. */
const norm: Pattern = (node) => {
  const inverted = (value: Value): Maybe => {
    const quotient = madeBy(value, "Div");
    return (
      madeBy(value, "Reciprocal")?.inputs[0] ?? (numberIn(quotient?.inputs[0]) === 1 ? quotient?.inputs[1] : undefined)
    );
  };
  const match = (x: Value, root: Maybe) =>
    eitherWay(madeBy(madeBy(root, "Sqrt")?.inputs[0], "Add"), (mean, small) => {
      const [squares, epsilon] = [meanOf(mean), numberIn(small)];
      return squares && epsilon !== undefined && baseOf(squares.x, 2) === x && { x, axes: squares.axes, epsilon };
    });
  const found =
    node.type === "Div"
      ? match(node.inputs[0] as Value, node.inputs[1])
      : node.type === "Mul" && eitherWay(node, (x, factor) => match(x, inverted(factor)));
  if (!found) return;
  const [whole, mean] = madeBy(found.x, "Sub")?.inputs ?? [];
  const isCentred = whole !== undefined && meanOf(mean)?.x === whole && `${meanOf(mean)?.axes}` === `${found.axes}`;
  become(node, "Norm", Norm, [isCentred ? whole : found.x], {
    axes: found.axes,
    epsilon: found.epsilon,
    isCentred: Number(isCentred),
  });
};

/** A norm's scale, and then its bias. */
const normAffine: Pattern = (node, rewriter) => {
  if (node.type !== "Mul" && node.type !== "Add") return;
  eitherWay(node, (normed, term) => {
    const found = rewriter.sole(normed, "Norm");
    if (found?.inputs.length !== (node.type === "Mul" ? 1 : 2) || !isStored(term)) return false;
    become(node, "Norm", Norm, [...found.inputs, term], found.attributes);
    return true;
  });
};

/** A product as a number and its other factors, through at most `depth` nodes. `leaf` is not taken apart. */
function factorsOf(value: Value, leaf: Maybe, depth: number): [number, ...Value[]] {
  if (value.known instanceof Small && value.known.ndim === 0) return [Number(value.known.elements[0])];
  const [type, [a, b]] = [value.producer?.type, value.producer?.inputs ?? []];
  if (value === leaf || depth === 0 || !(type === "Mul" || (type === "Div" && b?.known?.ndim === 0))) return [1, value];
  const [[left, ...some], [right, ...more]] = [a, b].map((input) => factorsOf(input as Value, leaf, depth - 1));
  return [type === "Mul" ? left * right : left / right, ...some, ...more];
}

/** `x / 2 * (1 + erf(x / √2))`, or its approximation with `tanh`, with the factors in any order. */
const gelu: Pattern = (node) => {
  if (node.type !== "Mul" && node.type !== "Div") return;
  const result = node.outputs[0] as Value;
  for (const sum of factorsOf(result, undefined, 2).slice(1) as Value[]) {
    const [curve, one] =
      eitherWay(madeBy(sum, "Add"), (curve, one) => numberIn(one) === 1 && ([curve.producer, one] as const)) ?? [];
    if (curve?.type !== "Erf" && curve?.type !== "Tanh") continue;
    const [slope, inner, ...others] = factorsOf(curve.inputs[0] as Value, undefined, 1);
    const cubic = (x: Value, term: Value) =>
      eitherWay(
        madeBy(term, "Mul"),
        (cube, weight) => isNear(numberIn(weight), 0.044715, weight) && baseOf(cube, 3) === x && x,
      );
    const x = curve.type === "Erf" ? inner : eitherWay(madeBy(inner, "Add"), cubic);
    const [half, ...factors] = factorsOf(result, x, 2);
    const wanted = curve.type === "Erf" ? Math.SQRT1_2 : Math.sqrt(2 / Math.PI);
    if (
      x &&
      others.length === 0 &&
      isNear(slope, wanted, one) &&
      half === 0.5 &&
      factors.length === 2 &&
      factors.includes(x)
    ) {
      become(node, ...standard("Gelu"), [x], { approximate: curve.type === "Erf" ? "none" : "tanh" });
      return;
    }
  }
};

const silu: Pattern = (node) => {
  const x = node.type === "Mul" && eitherWay(node, (x, gate) => madeBy(gate, "Sigmoid")?.inputs[0] === x && x);
  if (x) become(node, ...standard("Swish"), [x], { alpha: 1 });
};

/** A product with a bias. */
const affine: Pattern = (node, rewriter) => {
  const inputs =
    node.type === "Add" &&
    eitherWay(
      node,
      (product, bias) => bias.stored?.shape.length === 1 && rewriter.sole(product, "MatMul")?.inputs.concat(bias),
    );
  if (inputs) become(node, "Affine", Affine, inputs);
};

/** A batch norm moves into the weights before it. Those are then folded, for as long as they are frozen. */
const convNorm: Pattern = (node, rewriter) => {
  const [input, ...statistics] = node.inputs;
  const conv =
    node.type === "BatchNormalization" &&
    !node.attributes.training_mode &&
    node.outputs.length === 1 &&
    rewriter.sole(input, "Conv");
  if (!conv) return;
  const folded = rewriter.add(
    "FoldedNorm",
    FoldedNorm,
    [conv.inputs[1], conv.inputs[2], ...statistics],
    node.attributes,
  );
  become(node, "Conv", conv.operator, [conv.inputs[0], ...folded], conv.attributes);
};

/** The operands of scores, each with the factor that it may have, and the factor or the divisor of their product. */
function scoresOf(value: Maybe, rewriter: Rewriter): { inputs: Maybe[]; factor: Maybe; divides: number } | undefined {
  const operands = (product: Maybe): Maybe[] | undefined =>
    rewriter
      .sole(product, "MatMul")
      ?.inputs.flatMap((operand) => rewriter.sole(operand, "Mul")?.inputs ?? [operand, undefined]);
  const match = (product: Maybe, factor: Maybe, divides = 0) => {
    const inputs = operands(product);
    return inputs && { inputs, factor, divides };
  };
  const quotient = rewriter.sole(value, "Div");
  return (
    match(value, undefined) ??
    eitherWay(rewriter.sole(value, "Mul"), match) ??
    match(quotient?.inputs[0], quotient?.inputs[1], 1)
  );
}

const attention: Pattern = (node, rewriter) => {
  if (node.type !== "MatMul") return;
  // PyTorch's newer exporter follows the softmax with a `Where` that gives zeros for a query that may attend nowhere.
  const [test, zero, guarded] = rewriter.sole(node.inputs[0], "Where")?.inputs ?? [];
  const zeroesNaN = numberIn(zero) === 0 && rewriter.sole(test, "IsNaN")?.inputs[0] === guarded;
  const softmax = zeroesNaN ? rewriter.sole(guarded, "Softmax", 2) : rewriter.sole(node.inputs[0], "Softmax");
  const masked = softmax?.inputs[0];
  const added = (value: Maybe, mask?: Maybe) => {
    const scores = scoresOf(value, rewriter);
    return scores && { ...scores, mask };
  };
  /** A `Where` that puts in so low a number that adding it gives the same. */
  const filled = () => {
    const where = rewriter.sole(masked, "Where");
    const at = where?.inputs.findIndex((input) => (numberIn(input) ?? 0) < -1e30) ?? -1;
    const scores = at > 0 ? added(where?.inputs[3 - at]) : undefined;
    if (!where || !scores) return undefined;
    const zero = constant(Small.scalar(where.inputs[at]?.known?.dtype ?? "float32", 0));
    return { ...scores, mask: rewriter.add("Where", where.operator, where.inputs.with(3 - at, zero))[0] };
  };
  const found = added(masked) ?? eitherWay(rewriter.sole(masked, "Add"), added) ?? filled();
  if (!softmax || !found) return;
  const attributes = { axis: softmax.attributes.axis, divides: found.divides, zeroesNaN: Number(zeroesNaN) };
  become(
    node,
    "SpeltAttention",
    SpeltAttention,
    [...found.inputs, node.inputs[1], found.factor, found.mask],
    attributes,
  );
};

export function fuse(graph: Graph): void {
  rewrite(graph, [norm, normAffine, gelu, silu, attention, affine, convNorm]);
}
