// catniff's API on margay's kernels. It stays on the CPU.
import { nn, Optim, Tensor } from "margay/catniff";

const x = new Tensor([[0], [1], [2], [3]]);
const y = new Tensor([[1], [3], [5], [7]]);

const model = new nn.Linear(1, 1);
const parameters = nn.state.getParameters(model);
const optimiser = new Optim.SGD(parameters, { lr: 0.1 });

for (let step = 0; step <= 200; step++) {
  const loss = model.forward(x).sub(y).square().mean();
  loss.backward();
  optimiser.step();
  if (step % 50 === 0) console.log(`step ${step}: loss`, loss.val());
}
console.log("f(10) =", model.forward(new Tensor([10])).round());
