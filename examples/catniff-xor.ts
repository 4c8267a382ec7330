// XOR in catniff's style. The import is the only line that is margay's.
import { LRScheduler, nn, Optim, Tensor } from "margay/catniff";

class Xor {
  hidden = new nn.Linear(2, 16);
  output = new nn.Linear(16, 1);

  forward(input: Tensor): Tensor {
    return this.output.forward(this.hidden.forward(input).tanh()).sigmoid();
  }
}

const inputs = new Tensor([
  [0, 0],
  [0, 1],
  [1, 0],
  [1, 1],
]);
const targets = new Tensor([[0], [1], [1], [0]]);

const EPOCHS = 500;
const model = new Xor();
const optimiser = new Optim.Adam(nn.state.getParameters(model), { lr: 0.05 });
const scheduler = new LRScheduler.CosineAnnealingLR(optimiser, EPOCHS);

for (let epoch = 0; epoch < EPOCHS; epoch++) {
  const loss = model.forward(inputs).sub(targets).square().mean();
  // `backward` drops the old gradients, so there is nothing to zero.
  loss.backward();
  optimiser.step();
  scheduler.step();
  if (epoch % 100 === 0) console.log(`epoch ${epoch}: loss ${loss.value[0].toFixed(5)}`);
}

const restored = new Xor();
nn.state.loadStateDict(restored, JSON.parse(JSON.stringify(nn.state.getStateDict(model))));
const answers = restored.forward(inputs).round();
console.log(answers.flatten().toString());
if (answers.eq(targets).all().val() !== 1) throw new Error("the model did not learn XOR");
