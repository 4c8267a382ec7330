// Matrix products.
import * as m from "../../index.js";
import { oneOf, operator, required, type Table, TEXT } from "./define.js";
import { F, requireRank, sameShape } from "./shared.js";

/** `x` times a matrix, plus a term. One that has an element for each column is added by the product's own kernel. */
export function affine(x: m.Tensor, matrix: m.Tensor, term: m.Tensor | undefined): m.Tensor {
  if (term === undefined) return x.matmul(matrix);
  const isBias = matrix.ndim === 2 && sameShape(term.shape, [matrix.shape[1]]);
  return isBias ? F.linear(x, matrix.t(), term) : x.matmul(matrix).add(term);
}

const scaled = (x: m.Tensor, factor: number): m.Tensor => (factor === 1 ? x : x.mul(factor).to(x.dtype));

export const PRODUCTS: Table = {
  MatMul: operator("tensor tensor", {}, ([a, b]) => a.matmul(b)),
  Gemm: operator(
    "tensor tensor tensor?",
    { alpha: 1, beta: 1, transA: 0, transB: 0 },
    ([a, b, c], { alpha, beta, transA, transB }) => {
      requireRank("A", a, 2);
      requireRank("B", b, 2);
      const [left, right, term] = [
        transA ? a.t() : a,
        transB ? b.t() : b,
        c && beta !== 0 ? scaled(c, beta) : undefined,
      ];
      return alpha === 1 ? affine(left, right, term) : scaled(left.matmul(right), alpha).add(term ?? 0);
    },
  ),
  Einsum: operator("tensor tensor...", { equation: required(TEXT) }, (operands, { equation }) =>
    m.einsum(equation, operands).to(operands[0].dtype),
  ),
  Det: operator("tensor", {}, ([x]) => m.det(x.dtype === "float64" ? x : x.float()).to(x.dtype), { needsLinalg: true }),
  "com.microsoft.FusedMatMul": operator(
    "tensor tensor",
    { alpha: 1, transA: 0, transB: 0, transBatchA: oneOf(0), transBatchB: oneOf(0) },
    ([a, b], { alpha, transA, transB }) =>
      scaled((transA && a.ndim > 1 ? a.mT : a).matmul(transB && b.ndim > 1 ? b.mT : b), alpha),
  ),
};
