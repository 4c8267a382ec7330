// An LSTM learns to remember: of a sequence of numbers two are marked, and it must give their sum at the end.
import * as m from "margay";

const LENGTH = 12;
const STEPS = 500;

/** Sequences of `[number, mark]` pairs with one mark in each half, and the sums of the marked numbers. */
function sample(count: number): [sequences: m.Tensor, sums: m.Tensor] {
  const numbers = m.rand([count, LENGTH]);
  const marks = m.nn.functional
    .oneHot(m.randint(LENGTH / 2, [count, 2]), LENGTH / 2)
    .flatten(1)
    .float();
  return [m.stack([numbers, marks], 2), numbers.mul(marks).sum(1)];
}

class Adder extends m.nn.Module {
  lstm = new m.nn.LSTM(2, 24, { batchFirst: true });
  head = new m.nn.Linear(24, 1);

  forward(sequences: m.Tensor): m.Tensor {
    const [, [hidden]] = this.lstm.forward(sequences);
    return this.head.forward(hidden.at(0)).squeeze(1);
  }
}

m.manualSeed(1);
const model = new Adder();
const optimizer = new m.Optim.Adam(model.parameters(), { lr: 0.02 });

/** A step on a fresh batch. `jit` compiles it whole, and each call still draws new numbers. */
const train = m.jit(() => {
  const [sequences, sums] = sample(32);
  const loss = m.nn.functional.mseLoss(model.forward(sequences), sums);
  optimizer.zeroGrad();
  loss.backward();
  m.nn.utils.clipGradNorm_(model.parameters(), 1);
  optimizer.step();
  return loss;
});

for (let step = 0; step <= STEPS; step++) {
  const loss = train();
  if (step % 100 === 0) console.log(`step ${step}: loss ${loss.item().toFixed(4)}`);
}

const [sequences, sums] = sample(500);
const error = m.noGrad(() => m.nn.functional.l1Loss(model.forward(sequences), sums));
console.log(`mean error on new sequences: ${error.item().toFixed(3)}`);
console.log(`mean error of always guessing 1: ${sums.sub(1).abs().mean().item().toFixed(3)}`);
