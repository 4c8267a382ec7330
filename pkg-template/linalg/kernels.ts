// The matrix kernels: each one's slots and results. The crate's doc comments say what they compute.
import { ValueError } from "../errors.js";
import { LinAlgError } from "../ops/deferred.js";
import { kernel, type Launch } from "./module.js";

function split(shape: readonly number[]): [batch: readonly number[], rows: number, columns: number] {
  return [shape.slice(0, -2), shape[shape.length - 2], shape[shape.length - 1]];
}

const singular = (pivot: number, where: string): LinAlgError =>
  new LinAlgError(`the matrix is singular: pivot ${pivot} is zero${where}`);
const indefinite = (order: number, where: string): LinAlgError =>
  new LinAlgError(`the matrix is not positive-definite: its leading minor of order ${order} is not positive${where}`);

export const lu = kernel("lu", ([a], check: boolean) => {
  const [batch, m, n] = split(a);
  const results: Launch["results"] = [
    [0, [m, n], "same"],
    [1, [Math.min(m, n)], "int32"],
    [2, [], "int32"],
  ];
  return { batch, values: [m, n], results, refuse: check ? singular : undefined };
});

export const luSolve = kernel("lu_solve", ([b], adjoint: boolean) => {
  const [batch, n, k] = split(b);
  return { batch, values: [n, k, adjoint], results: [[0, [n, k], "same"]] };
});

export const permutation = kernel("permutation", ([pivots], rows: number) => ({
  batch: pivots.slice(0, -1),
  values: [pivots[pivots.length - 1], rows],
  results: [
    [1, [rows], "int32"],
    [2, [], "int32"],
  ],
  refuse: (pivot, where) => new ValueError(`pivot ${pivot} is not between 1 and ${rows}${where}`),
}));

export const triangularSolve = kernel("triangular_solve", ([b], upper: boolean, unit: boolean) => {
  const [batch, n, k] = split(b);
  return { batch, values: [n, k, upper, unit], results: [[0, [n, k], "same"]] };
});

export const cholesky = kernel("cholesky", ([a], check: boolean) => {
  const [batch, n] = split(a);
  return {
    batch,
    values: [n],
    results: [
      [0, [n, n], "same"],
      [1, [], "int32"],
    ],
    refuse: check ? indefinite : undefined,
  };
});

export const reflect = kernel("reflect", ([a]) => {
  const [batch, m, n] = split(a);
  return {
    batch,
    values: [m, n],
    results: [
      [0, [m, n], "same"],
      [1, [Math.min(m, n)], "same"],
    ],
  };
});

export const accumulate = kernel("accumulate", ([a, tau], columns: number) => {
  const [batch, m, n] = split(a);
  return { batch, values: [m, n, tau[tau.length - 1], columns], results: [[2, [m, columns], "same"]] };
});

export const exponential = kernel("exponential", ([a]) => {
  const [batch, n] = split(a);
  return { batch, values: [n], results: [[0, [n, n], "same"]] };
});

export const svd = kernel("svd", ([a], vectors: "none" | "thin" | "full") => {
  const [batch, m, n] = split(a);
  const k = Math.min(m, n);
  const [left, right] = { none: [0, 0], thin: [k, k], full: [m, n] }[vectors];
  return {
    batch,
    values: [m, n, left, right],
    results: [
      [1, [m, left], "same"],
      [2, [k], "real"],
      [3, [right, n], "same"],
    ],
  };
});

export const eigh = kernel("eigh", ([a], vectors: boolean) => {
  const [batch, n] = split(a);
  return {
    batch,
    values: [n, vectors],
    results: [
      [1, [n], "real"],
      [2, [n, vectors ? n : 0], "same"],
    ],
  };
});

export const eig = kernel("eig", ([a], vectors: boolean) => {
  const [batch, n] = split(a);
  return {
    batch,
    values: [n, vectors],
    results: [
      [1, [n], "complex"],
      [2, [n, vectors ? n : 0], "complex"],
    ],
  };
});
