import * as m from "margay";
import { indices, notDifferentiable, sample } from "../../../support/records.mjs";

const reduction = (name) =>
  [undefined, 1, [0, -1]].flatMap((dim) =>
    [false, true].map((keepdim) => sample([[2, 3, 2]], (x) => x[name](dim, keepdim))),
  );
const extremum = (name) => [
  sample([[2, 3]], (x) => x[name]()),
  sample([[2, 3]], (x) => x[name](0)),
  sample([[2, 3], [3]], (x, y) => x[name](y)),
];
const alongEachDim = (name) => [0, 1, -1].map((dim) => sample([[2, 3, 5]], (x) => x[name](dim)));
const products = (name, ...shapes) => shapes.map((pair) => sample(pair, (a, b) => a[name](b)));

export default {
  detach: notDifferentiable,
  grad: notDifferentiable,
  clone: [sample([[2, 3]], (x) => x.clone())],
  contiguous: [sample([[2, 3]], (x) => x.t().contiguous())],
  cast: [sample([[3]], (x) => x.cast("float64").sin())],
  to: [sample([[3]], (x) => x.to("cpu").to("float64").sin())],

  view: [sample([[2, 6]], (x) => x.view(3, -1))],
  reshape: [sample([[2, 6]], (x) => x.t().reshape(4, 3))],
  flatten: [sample([[2, 3, 2]], (x) => x.flatten(1))],
  transpose: [sample([[2, 3, 2]], (x) => x.transpose(0, -2))],
  t: [sample([[2, 3]], (x) => x.t())],
  permute: [sample([[2, 3, 4]], (x) => x.permute(2, 0, -2))],
  expand: [sample([[3, 1]], (x) => x.expand(2, -1, 2))],
  squeeze: [sample([[1, 3, 1]], (x) => x.squeeze())],
  unsqueeze: [sample([[2, 3]], (x) => x.unsqueeze(-1))],
  select: [sample([[2, 3]], (x) => x.select(1, -1))],
  narrow: [sample([[2, 4]], (x) => x.narrow(1, 1, 2))],
  slice: [sample([[4, 5]], (x) => x.slice([[1], [undefined, undefined, -2]]))],
  unfold: [sample([[2, 6]], (x) => x.unfold(1, 3, 2))],
  diagonal: [sample([[3, 2, 4]], (x) => x.diagonal(1, 0, 2))],
  asStrided: [
    sample([[8]], (x) => x.asStrided([3, 2], [1, 2], 1)),
    sample([[3]], (x) => x.expand(2, 3).asStrided([2], [1], 1)),
  ],
  cat: [
    sample(
      [
        [2, 1],
        [2, 3],
        [2, 0],
      ],
      (...parts) => m.cat(parts, 1),
    ),
  ],
  stack: [
    sample(
      [
        [2, 3],
        [2, 3],
      ],
      (...parts) => m.stack(parts, -1),
    ),
  ],
  gather: [
    sample([[2, 3]], (x) =>
      x.gather(
        1,
        indices([
          [2, 2],
          [0, 1],
        ]),
      ),
    ),
  ],
  indexSelect: [sample([[2, 3]], (x) => x.indexSelect(1, indices([2, 0, 2])))],

  sum: reduction("sum"),
  mean: reduction("mean"),
  prod: [...reduction("prod"), sample([[5]], (x) => x.relu().prod())],
  amax: reduction("amax"),
  amin: reduction("amin"),
  max: extremum("max"),
  min: extremum("min"),
  argmax: notDifferentiable,
  argmin: notDifferentiable,
  sumToSize: [sample([[2, 3, 2]], (x) => x.sumToSize(3, 1))],
  softmax: alongEachDim("softmax"),
  logSoftmax: alongEachDim("logSoftmax"),

  matmul: products(
    "matmul",
    [[3], [3]],
    [[2, 3], [3]],
    [[3], [2, 3, 2]],
    [[2, 2, 3], [3]],
    [
      [2, 2, 3],
      [3, 2],
    ],
    [
      [2, 1, 2, 3],
      [2, 3, 2],
    ],
    [
      [3, 1],
      [1, 2],
    ],
  ),
  mm: products("mm", [
    [2, 3],
    [3, 4],
  ]),
  bmm: products("bmm", [
    [2, 2, 3],
    [2, 3, 2],
  ]),
  mv: products("mv", [[2, 3], [3]]),
  dot: products("dot", [[3], [3]]),
  linear: [sample([[2, 2, 3], [4, 3], [4]], m.nn.functional.linear), sample([[3], [2, 3]], m.nn.functional.linear)],
};
