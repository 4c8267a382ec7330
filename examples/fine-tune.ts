// Fine-tunes a ResNet on a folder that has one folder of images for each class.
//   npm run example -- fine-tune photos [--model microsoft/resnet-50] [--epochs 4] [--size 160] [--out tuned.safetensors]
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import * as m from "margay";
import * as media from "margay/media";
import { imageClassifier } from "margay/models";
import { asTyped, fail, reportErrors, sourceOf } from "./lib/models.js";

reportErrors();
const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    model: { type: "string", default: "microsoft/resnet-50" },
    epochs: { type: "string", default: "4" },
    size: { type: "string", default: "160" },
    out: { type: "string" },
  },
});
if (positionals.length !== 1) fail("Give one folder, with a folder of images in it for each class.");
const [folder, epochs, size] = [asTyped(positionals[0]), Number(options.epochs), Number(options.size)];

const imagesIn = (name: string): string[] =>
  readdirSync(join(folder, name))
    .filter((file) => /^[^.].*\.(jpe?g|png|webp)$/i.test(file))
    .sort()
    .map((file) => join(folder, name, file));
const classes = readdirSync(folder, { withFileTypes: true })
  .filter((entry) => entry.isDirectory() && imagesIn(entry.name).length > 0)
  .map(({ name }) => name)
  .sort();
const samples = classes.flatMap((name, label) =>
  imagesIn(name).map((file, at) => ({ file, label: BigInt(label), isHeldOut: at % 5 === 4 })),
);
if (classes.length < 2 || !samples.some(({ isHeldOut }) => isHeldOut))
  fail(`${folder} needs two classes or more, and five images or more in a class.`);

/** Batches of the held-out images or of the others, each read from its file when it is needed. */
function batchesOf(isHeldOut: boolean, ...crops: m.Callable[]) {
  const own = samples.filter((sample) => sample.isHeldOut === isHeldOut);
  const prepare = new media.Compose([
    new media.ToImage(),
    ...crops,
    new media.ToDtype("float32", { scale: true }),
    new media.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
  ]);
  const get = async (at: number) => ({
    image: prepare.forward(await media.readImage(own[at].file, { mode: "rgb" })),
    label: own[at].label,
  });
  return new m.DataLoader({ length: own.length, get }, { batchSize: 8, shuffle: !isHeldOut });
}

m.manualSeed(1);
const training = batchesOf(
  false,
  new media.RandomResizedCrop(size, { scale: [0.4, 1] }),
  new media.RandomHorizontalFlip(),
);
const heldOut = batchesOf(true, new media.Resize(Math.round(size * 1.15)), new media.CenterCrop(size));

// A new head learns quickly, and the last stage slowly. The model stays in evaluation mode, so that its batch norms keep
// the statistics that batches this small could only spoil.
const { model } = await imageClassifier(sourceOf(options.model));
model.classifier = new m.nn.Linear(model.classifier.inFeatures, classes.length);
const lastStage = [...model.namedParameters()]
  .filter(([name]) => name.startsWith("stages.3."))
  .map(([, parameter]) => parameter.requiresGrad_());
const optimizer = new m.Optim.AdamW([
  { params: model.classifier.parameters(), lr: 3e-3 },
  { params: lastStage, lr: 3e-5 },
]);

console.log(`${samples.length} images of ${classes.join(", ")}`);
for (let epoch = 1; epoch <= epochs; epoch++) {
  let [total, correct, count] = [0, 0, 0];
  for await (const { image, label } of training) {
    optimizer.zeroGrad();
    const loss = m.nn.functional.crossEntropy(model.forward(image), label);
    loss.backward();
    optimizer.step();
    total += loss.item();
  }
  for await (const { image, label } of heldOut) {
    correct += m.noGrad(() => model.forward(image).argmax(1).eq(label).sum().item());
    count += label.numel;
  }
  console.log(
    `epoch ${epoch}: loss ${(total / training.length).toFixed(4)}, ${correct} of ${count} held out are right`,
  );
}
if (options.out !== undefined) m.save(model, asTyped(options.out));
