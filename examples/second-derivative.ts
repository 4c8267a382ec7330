// A network solves y'' = -y with y(0) = 0 and y'(0) = 1. It never sees the solution, which is the sine: the loss is the
// equation itself, so training differentiates a second derivative.
import { autograd, LRScheduler, linspace, manualSeed, nn, Optim, type Tensor } from "margay";

const STEPS = 1000;

/** Each y depends on its own x alone, so the gradient of their sum holds every slope. */
const derivative = (y: Tensor, x: Tensor): Tensor => autograd.grad(y.sum(), x, { createGraph: true })[0];

manualSeed(1);
const model = new nn.Sequential(new nn.Linear(1, 16), new nn.Tanh(), new nn.Linear(16, 1));
const optimizer = new Optim.Adam(model.parameters(), { lr: 0.03 });
const schedule = new LRScheduler.CosineAnnealingLR(optimizer, STEPS);
const x = linspace(0, Math.PI, 32).unsqueeze(1).requiresGrad_();

for (let step = 0; step <= STEPS; step++) {
  const y = model.forward(x);
  const slope = derivative(y, x);
  const equation = derivative(slope, x).add(y).square().mean();
  const start = y.at(0, 0).square().add(slope.at(0, 0).sub(1).square());
  const loss = equation.add(start);
  optimizer.zeroGrad();
  loss.backward({ inputs: model.parameters() });
  optimizer.step();
  schedule.step();
  if (step % 250 === 0) console.log(`step ${step}: loss ${loss.item().toExponential(1)}`);
}

console.log(`largest distance from the sine: ${model.forward(x).sub(x.sin()).abs().max().item().toFixed(4)}`);
