import * as m from "margay";
import { indices, notDifferentiable, sample } from "../../../support/records.mjs";

const MATRIX = [2, 3];
const mask = () => m.tensor([true, false, true]);
/** Names one element twice, and leaves others out. */
const repeating = () => indices([1, 1, 0, 2]).view(2, 2);
const distinct = () => indices([1, 2, 0, 2]).view(2, 2);
const alongEachDim = (name) => [0, -1].map((dim) => sample([[3, 4]], (x) => x[name](dim)));

export default {
  ...Object.fromEntries(
    "argsort searchsorted bucketize isin argwhere nonzero".split(" ").map((name) => [name, notDifferentiable]),
  ),
  sort: [sample([MATRIX], (x) => x.sort()), sample([MATRIX], (x) => x.sort(0, true)), sample([[]], (x) => x.sort())],
  topk: [sample([[2, 12]], (x) => x.topk(2)), sample([[4, 2]], (x) => x.topk(3, 0, false))],
  kthvalue: [sample([[2, 4]], (x) => x.kthvalue(2))],
  cumsum: [...alongEachDim("cumsum"), sample([[]], (x) => x.cumsum(0))],
  cumprod: [...alongEachDim("cumprod"), sample([[]], (x) => x.cumprod(0))],
  logcumsumexp: alongEachDim("logcumsumexp"),
  cummax: alongEachDim("cummax"),
  cummin: alongEachDim("cummin"),
  diff: [sample([MATRIX, [2, 1], [2, 2]], (x, before, after) => x.diff(2, -1, before, after))],

  take: [sample([MATRIX], (x) => x.take([[5, -1, 0]]))],
  takeAlongDim: [sample([MATRIX], (x) => x.takeAlongDim([[2, -3]], 1))],
  maskedSelect: [sample([MATRIX], (x) => x.maskedSelect(mask()))],
  maskedFill: [sample([MATRIX, []], (x, value) => x.maskedFill(mask(), value))],
  maskedScatter: [sample([MATRIX, [5]], (x, source) => x.maskedScatter(mask(), source))],
  scatter: [
    sample([MATRIX, [3, 2]], (x, source) => x.scatter(1, distinct(), source)),
    sample([MATRIX], (x) => x.scatter(1, repeating(), 2)),
    sample([MATRIX, MATRIX], (x, source) => x.clone().scatter_(1, repeating(), source, "multiply")),
  ],
  scatterAdd: [
    sample([MATRIX, MATRIX], (x, source) => x.scatterAdd(1, repeating(), source)),
    sample([MATRIX, MATRIX], (x, source) => x.clone().scatterAdd_(1, repeating(), source)),
  ],
  scatterReduce: ["sum", "prod", "mean", "amax", "amin"].flatMap((reduce) =>
    [true, false].map((includeSelf) =>
      sample([MATRIX, MATRIX], (x, source) => x.scatterReduce(1, repeating(), source, reduce, includeSelf)),
    ),
  ),
  indexAdd: [sample([MATRIX, [2, 2]], (x, source) => x.indexAdd(1, [2, 2], source, { alpha: 1.5 }))],
  indexCopy: [sample([MATRIX, [2, 2]], (x, source) => x.indexCopy(1, [2, 0], source))],
  indexFill: [sample([MATRIX, []], (x, value) => x.indexFill(1, [-1, 2, 0], value))],
  indexPut: [
    sample([MATRIX, [2]], (x, values) => x.indexPut([indices([1, -1]), indices([0, 0])], values, true)),
    sample([[2, 2, 3], [2]], (x, values) => x.indexPut([indices([1]), null, mask()], values)),
  ],
};
