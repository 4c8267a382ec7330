import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { imageClassifier } from "margay/models";
import { assertClose } from "../../support/assert.mjs";
import { images, modelsWith, record, saved } from "./saved/saved.mjs";
import { assertRejects } from "./support.mjs";

for (const [name, { logits }] of modelsWith("logits")) {
  test(`${name} gives transformers' logits from an image's bytes`, async () => {
    const classifier = await imageClassifier(saved(name));
    const results = await classifier.classify(images);
    for (const [at, image] of images.entries()) {
      assertClose(classifier.model.forward(await classifier.preprocess(image)), [logits[at]], {
        rtol: 1e-4,
        atol: 2e-5,
      });
      const { values, indices } = m.tensor(logits[at]).softmax(0).topk(4);
      assertClose(
        results[at].map(({ score }) => score),
        values.toFlatArray(),
        { atol: 2e-5 },
      );
      assert.equal(results[at][0].label, `LABEL_${indices.toFlatArray()[0]}`);
    }
  });
}

test("older files give sizes as numbers, and name a feature extractor or nothing", async () => {
  for (const [name, named] of [
    ["resnet", "ConvNextFeatureExtractor"],
    ["vit", null],
  ]) {
    const edits = { size: 24, image_processor_type: null, feature_extractor_type: named, rescale_factor: undefined };
    const classifier = await imageClassifier(saved(name, { "preprocessor_config.json": edits }));
    const logits = classifier.model.forward(await classifier.preprocess(images));
    assertClose(logits, record.models[name].logits, { rtol: 1e-4, atol: 2e-5 });
  }
});

test("a ResNet with a new head can be fine-tuned, and classifies as in evaluation meanwhile", async () => {
  const classifier = await imageClassifier(saved("resnet"));
  const { model } = classifier;
  const [pixels, targets] = [await classifier.preprocess(images), m.tensor([1, 0], { dtype: "int64" })];
  m.manualSeed(0);
  model.classifier = new m.nn.Linear(model.classifier.inFeatures, 2);
  model.requiresGrad_().train();
  const optimizer = new m.Optim.Adam(model.parameters(), { lr: 0.01 });
  for (let step = 0; step < 40; step++) {
    optimizer.zeroGrad();
    m.nn.functional.crossEntropy(model.forward(pixels), targets).backward();
    optimizer.step();
  }
  assert.ok(model.parameters().every(({ grad }) => grad?.abs().sum().item() > 0));
  classifier.labels = ["small", "large"];
  const during = await classifier.classify(images);
  assert.deepEqual(
    during.map(([best]) => best.label),
    ["large", "small"],
  );
  assert.ok(model.modules().every(({ training }) => training));
  model.eval();
  assert.deepEqual(await classifier.classify(images), during);
});

test("what cannot be classified is refused by name", async () => {
  const classifier = await imageClassifier(saved("resnet"));
  await assertRejects(classifier.classify([images[0], Uint8Array.of(1, 2)]), m.FileError, /not a PNG or JPEG/);
  await assertRejects(classifier.classify(m.zeros([1, 90_000, 3], { dtype: "uint8" })), m.ValueError, /too narrow/);
  for (const [edits, pattern] of [
    [{ image_processor_type: "DonutImageProcessor" }, /unknown image processor "DonutImageProcessor"/],
    [{ do_pad: true }, /do_pad/],
    [{ resample: 5 }, /unknown filter 5/],
    [{ size: { shortest_edge: 24, longest_edge: 30 } }, /size.longest_edge/],
  ])
    await assertRejects(imageClassifier(saved("vit", { "preprocessor_config.json": edits })), m.FileError, pattern);
});
