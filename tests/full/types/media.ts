// What users write with `margay/media` and the models that use it, against the published types.
import { nn, type Tensor } from "margay";
import {
  Compose,
  MelSpectrogram,
  Normalize,
  RandomResizedCrop,
  readAudio,
  readImage,
  resize,
  ToTensor,
} from "margay/media";
import { classifier, embedder, imageClassifier, type Prediction, reranker, transcriber } from "margay/models";

export async function transforms(file: Blob): Promise<Tensor[]> {
  const augment = new Compose([
    new ToTensor(),
    new RandomResizedCrop(224, { scale: [0.5, 1] }),
    new Normalize(0.5, [0.2]),
  ]);
  const image = augment.forward(await readImage(file, { mode: "rgb" }));
  // @ts-expect-error there is no such filter
  resize(image, 32, "smooth");
  return [resize(image, [32, 32], "bicubic"), new MelSpectrogram({ nMels: 64 }).forward(await readAudio("a.wav"))];
}

export async function models(signal: AbortSignal): Promise<[Tensor, Tensor, Prediction, number]> {
  using resnet = await imageClassifier("microsoft/resnet-50");
  resnet.model.classifier = new nn.Linear(resnet.model.classifier.inFeatures, 2);
  resnet.labels = ["cat", "dog"];
  resnet.model.forward(await resnet.preprocess(["cat.jpg"])).backward();
  const [[best]] = await (await classifier("a/b")).classify(["one", ["first", "second"]], { topK: 1, signal });
  const { segments } = await (await transcriber("a/b")).transcribe({ samples: new Float32Array(9), sampleRate: 8000 });
  const vectors = await (await embedder("a/b")).embed("text", { promptName: "query", dimensions: 64 });
  return [vectors, await (await reranker("a/b")).score("query", ["text"]), best, segments[0].end];
}
