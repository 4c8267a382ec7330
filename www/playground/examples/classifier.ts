import * as m from "margay";
import { nn, Optim } from "margay";
import { heatmap, plot } from "playground";

// Points in a square, labelled by the arm of a spiral.
m.manualSeed(0);
const points = m.rand([256, 2]).mul(2).sub(1);
const [x, y] = points.unbind(1);
const labels = y.atan2(x).add(x.hypot(y).mul(5)).sin().gt(0).long();

const model = new nn.Sequential(
  new nn.Linear(2, 32),
  new nn.Tanh(),
  new nn.Linear(32, 32), // Try a narrower layer.
  new nn.Tanh(),
  new nn.Linear(32, 2),
);
const optimizer = new Optim.Adam(model.parameters(), { lr: 0.03 });

const losses: m.Tensor[] = [];
for (let step = 0; step < 120; step++) {
  optimizer.zeroGrad();
  const loss = nn.functional.crossEntropy(model.forward(points), labels);
  loss.backward();
  optimizer.step();
  losses.push(loss.detach());
}
const hits = model.forward(points).argmax(1).eq(labels);
console.log("accuracy", hits.float().mean().item());
plot(m.stack(losses), "Loss");

const axis = m.linspace(-1, 1, 64);
const grid = m.stack(m.meshgrid([axis, axis]), 2).view(-1, 2);
const belief = model.forward(grid).softmax(1).at(":", 1);
heatmap(belief.view(64, 64), "What it learnt");
