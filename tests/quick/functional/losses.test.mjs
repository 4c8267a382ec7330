import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const F = m.nn.functional;
beforeEach(() => m.manualSeed(0));

test("crossEntropy with classes agrees with nllLoss, and with the same targets as probabilities", () => {
  const weight = m.tensor([0.5, 1, 3]);
  for (const shape of [[], [5], [2, 4], [2, 3, 2]]) {
    const dim = Math.min(shape.length, 1);
    const [logits, target] = [m.randn(shape.toSpliced(dim, 0, 3)), m.randint(3, shape)];
    for (const reduction of ["none", "mean", "sum"]) {
      const options = { weight, reduction, ignoreIndex: 1 };
      assertClose(F.crossEntropy(logits, target, options), F.nllLoss(logits.logSoftmax(dim), target, options));
    }
    const probabilities = F.oneHot(target, 3).cast("float32").movedim(-1, dim);
    const options = { weight, reduction: "none", labelSmoothing: 0.3 };
    assertClose(F.crossEntropy(logits, target.cast("uint8"), options), F.crossEntropy(logits, probabilities, options));
  }
  const logProbs = m.tensor([
    [-1, -2, -3],
    [-4, -5, -6],
    [-7, -8, -9],
  ]);
  assertClose(logProbs.nllLoss([0, -100, 2], weight), (0.5 * 1 + 3 * 9) / 3.5);
  assertClose(logProbs.crossEntropy([1, 1, 1], { ignoreIndex: 1 }), Number.NaN);
});

test("elementwise losses give their formulas, under each way to name a reduction", () => {
  const [x, y] = [m.tensor([0.5, 4]), m.tensor([0, 1])];
  assertClose(x.mseLoss(y), 4.625);
  assertClose(x.mseLoss(y, { sizeAverage: false }), 9.25);
  assertClose(x.mseLoss(y, { reduce: false }), [0.25, 9]);
  assertClose(x.l1Loss(y, { weight: [2, 1] }), 4 / 3);
  assertClose(x.huberLoss(y, "none", 2), [0.125, 4]);
  assertClose(x.smoothL1Loss(y, { reduction: "none", beta: 2 }), [0.0625, 2]);
  assertClose(F.binaryCrossEntropy([0.25, 0], [1, 1], { reduction: "none" }), [Math.log(4), 100]);
  assertClose(x.binaryCrossEntropyWithLogits(y), x.sigmoid().binaryCrossEntropy(y));
  assertClose(F.klDiv([[-1, -2]], [[1, 0]], { reduction: "batchmean" }), 1);
  assertClose(x.marginRankingLoss(y, [1, -1], 1), 2.25);
  assertClose(
    F.cosineEmbeddingLoss(
      [
        [3, 4],
        [3, 4],
      ],
      [
        [4, 3],
        [4, 3],
      ],
      [1, -1],
      0.5,
    ),
    0.25,
  );
  assertClose(F.tripletMarginLoss([0, 0], [3, 4], [3, 0], { eps: 0 }), 3);
});

/** The loss by trying every path. */
function enumeratedLoss(logProbs, target, blank) {
  let paths = [{ labels: [], last: blank, logProb: 0 }];
  for (const frame of logProbs) {
    paths = paths.flatMap(({ labels, last, logProb }) =>
      frame.map((value, label) => ({
        labels: label === blank || label === last ? labels : [...labels, label],
        last: label,
        logProb: logProb + value,
      })),
    );
  }
  const matching = paths.filter(({ labels }) => labels.join() === target.join());
  return -Math.log(matching.reduce((total, { logProb }) => total + Math.exp(logProb), 0));
}

test("ctcLoss sums over all alignments, for padded, joined and single targets", () => {
  const targets = [[0, 2], [2, 2], [], [0, 0, 0], [2, 0, 2], []];
  const [frames, lengths, blank] = [[5, 4, 3, 4, 3, 0], targets.map(({ length }) => length), 1];
  const logProbs = m.randn([5, 6, 3], "float64").logSoftmax(2).requiresGrad_();
  const expected = targets.map((target, at) =>
    enumeratedLoss(logProbs.select(1, at).val().slice(0, frames[at]), target, blank),
  );
  assert.equal(expected[3], Infinity);
  const padded = targets.map((target) => [...target, -1, -1, -1].slice(0, 3));
  assertClose(logProbs.ctcLoss(padded, frames, lengths, blank, "none"), expected);
  assertClose(logProbs.ctcLoss(targets.flat(), frames, lengths, blank, "none"), expected);
  assertClose(logProbs.select(1, 0).ctcLoss([0, 2], 5, 2, blank), expected[0] / 2);
  logProbs.ctcLoss(padded, frames, lengths, blank, "sum", true).backward();
  assertClose(logProbs.grad.select(1, 3), m.zeros([5, 3]));
  assertClose(logProbs.grad.sum(2), m.zeros([5, 6]));
});

test("bad input gets a typed error with its cause", () => {
  const x = m.zeros([2, 3]);
  const refusals = [
    [() => x.crossEntropy(m.tensor([0, 1])), m.DTypeError, /^crossEntropy: .*int64/],
    [() => x.crossEntropy([0, 3]), m.IndexError, /3/],
    [() => x.nllLoss([0, -1]), m.IndexError, /-1/],
    [() => x.crossEntropy([0, 1, 2]), m.ShapeError, /\[2\], not \[3\]/],
    [() => x.crossEntropy([0, 1], [1, 1]), m.ShapeError, /weight/],
    [() => x.crossEntropy([0, 1], { labelSmoothing: 2 }), m.ValueError, /labelSmoothing/],
    [() => x.mseLoss(x, { reduction: "max" }), m.ValueError, /reduction/],
    [() => x.sub(1).binaryCrossEntropy(x), m.ValueError, /between 0 and 1/],
    [() => x.ctcLoss([1], 3, 1), m.ValueError, /inputLengths/],
  ];
  for (const refusal of refusals) assertRefuses(...refusal);
});
