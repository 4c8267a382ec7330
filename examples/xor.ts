// A two-layer network learns XOR.
import { manualSeed, nn, Optim, Tensor } from "margay";

manualSeed(1);

const inputs = new Tensor([
  [0, 0],
  [0, 1],
  [1, 0],
  [1, 1],
]);
const targets = new Tensor([[0], [1], [1], [0]]);

const model = new nn.Sequential(new nn.Linear(2, 8), new nn.Tanh(), new nn.Linear(8, 1));
const criterion = new nn.BCEWithLogitsLoss();
const optimizer = new Optim.Adam(model.parameters(), { lr: 0.05 });

for (let step = 0; step <= 300; step++) {
  const loss = criterion.forward(model.forward(inputs), targets);
  optimizer.zeroGrad();
  loss.backward();
  optimizer.step();
  if (step % 100 === 0) console.log(`step ${step}: loss ${loss.item().toFixed(4)}`);
}

for (const input of inputs) {
  console.log(`${input.get(0)} xor ${input.get(1)} = ${model.forward(input).sigmoid().item().toFixed(3)}`);
}
