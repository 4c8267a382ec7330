import * as m from "margay";
import { indices, positive, sample } from "../../../support/records.mjs";

const F = m.nn.functional;

const unpool = (rank) => [
  sample([[1, 2, ...Array(rank).fill(4)]], (x) => {
    const [values, places] = F[`maxPool${rank}d`](x, 2, { returnIndices: true });
    return F[`maxUnpool${rank}d`](values, places, 2);
  }),
];

export default {
  bilinear: [sample([[2, 3], [2, 2], [4, 3, 2], [4]], F.bilinear)],
  embeddingBag: [
    ...["sum", "mean", "max"].map((mode) =>
      sample([[4, 2]], (w) => F.embeddingBag(indices([0, 3, 1, 2, 0]), w, indices([0, 2, 2]), { mode })),
    ),
    sample(
      [
        [4, 2],
        [2, 2],
      ],
      (w, perSampleWeights) => F.embeddingBag(indices([0, 3, 1, 1]).view(2, 2), w, { mode: "sum", perSampleWeights }),
    ),
  ],
  gaussianNllLoss: [sample([[2, 3], [2, 3], positive([2])], F.gaussianNllLoss)],
  localResponseNorm: [sample([[2, 4, 2]], (x) => F.localResponseNorm(x, 2, 0.5))],
  maxUnpool1d: unpool(1),
  maxUnpool2d: unpool(2),
  maxUnpool3d: unpool(3),
};
