// Trains a small convolutional network on MNIST. `npm start` runs it. Nothing here is ever disposed.
import { DataLoader, info, jit, LRScheduler, manualSeed, nn, noGrad, Optim, type Tensor } from "margay";
import { loadMnist } from "./lib/mnist-data.js";
import { lossCurve, progressBar } from "./lib/terminal.js";

const EPOCHS = 2;
const BATCH_SIZE = 64;

manualSeed(1);
const model = new nn.Sequential(
  new nn.Conv2d(1, 8, 5),
  new nn.MaxPool2d(2),
  new nn.ReLU(),
  new nn.Conv2d(8, 24, 5),
  new nn.MaxPool2d(2),
  new nn.ReLU(),
  new nn.Flatten(),
  new nn.Linear(24 * 4 * 4, 96),
  new nn.ReLU(),
  new nn.Linear(96, 10),
);

/** Pixels with the training set's mean and deviation taken out. */
const standardise = (images: Tensor): Tensor => images.div(255).sub(0.1307).div(0.3081);

const [trainImages, trainLabels] = loadMnist("train");
const [testImages, testLabels] = loadMnist("t10k");
const batches = new DataLoader([trainImages, trainLabels], { batchSize: BATCH_SIZE, shuffle: true });
const optimizer = new Optim.Adam(model.parameters(), { lr: 3e-3 });
const schedule = new LRScheduler.CosineAnnealingLR(optimizer, EPOCHS * batches.length);

const train = jit((images: Tensor, labels: Tensor) => {
  optimizer.zeroGrad();
  const loss = nn.functional.crossEntropy(model.forward(standardise(images)), labels);
  loss.backward();
  optimizer.step();
  schedule.step();
  return loss;
});

const { version, device, simd, threads } = info();
console.log(`margay ${version} on the ${device} (${simd}, ${threads} thread)`);
console.log(
  `MNIST (LeCun, Cortes and Burges): ${trainLabels.numel} training images, ${testLabels.numel} test images\n`,
);

const losses: number[] = [];
const start = performance.now();
const seconds = (): number => (performance.now() - start) / 1000;
let seen = 0;
for (let epoch = 1; epoch <= EPOCHS; epoch++) {
  const report = progressBar(`epoch ${epoch}/${EPOCHS}`, batches.length);
  let step = 0;
  for (const [images, labels] of batches) {
    losses.push(train(images, labels).item());
    seen += labels.numel;
    const recent = losses.slice(-50);
    const mean = recent.reduce((sum, value) => sum + value) / recent.length;
    report(++step, `loss ${mean.toFixed(3)}  ${Math.round(seen / seconds())} images/s`);
  }
}
console.log(`\n${lossCurve(losses)}\n`);
console.log(`trained in ${seconds().toFixed(1)} s, ${Math.round(seen / seconds())} images/s`);

model.eval();
let correct = 0;
for (const [images, labels] of new DataLoader([testImages, testLabels], { batchSize: 500 })) {
  correct += noGrad(() => model.forward(standardise(images)).argmax(1).eq(labels).sum().item());
}
console.log(`test accuracy ${((100 * correct) / testLabels.numel).toFixed(2)}%`);
