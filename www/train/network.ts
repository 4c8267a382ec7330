import { jit, LRScheduler, nn, Optim, type Tensor } from "margay";

export function createTrainer(steps: number) {
  const model = new nn.Sequential(
    new nn.Conv2d(1, 8, 5),
    new nn.MaxPool2d(2),
    new nn.ReLU(),
    new nn.Conv2d(8, 16, 5),
    new nn.MaxPool2d(2),
    new nn.ReLU(),
    new nn.Flatten(),
    new nn.Linear(16 * 4 * 4, 64),
    new nn.ReLU(),
    new nn.Linear(64, 10),
  );
  const optimizer = new Optim.Adam(model.parameters(), { lr: 0.005 });
  const schedule = new LRScheduler.CosineAnnealingLR(optimizer, steps);
  const logits = (pixels: Tensor) => model.forward(pixels.div(255).sub(0.13).div(0.31));

  const step = jit((pixels: Tensor, labels: Tensor) => {
    optimizer.zeroGrad();
    const loss = nn.functional.crossEntropy(logits(pixels), labels);
    loss.backward();
    optimizer.step();
    return loss;
  });
  return { model, optimizer, schedule, logits, step };
}
