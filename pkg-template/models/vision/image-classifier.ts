// Classifying images, from their files to their labels.
import * as m from "../../index.js";
import type { ImageInput } from "../../media/index.js";
import { keepOutOfProxies } from "../../runtime/unproxied.js";
import { configOf, preprocessorOf } from "../files/configs.js";
import { loading, type ModelSource, SOURCE_OPTIONS, type SourceOptions, withFiles } from "../files/source.js";
import { checkOptions, SIGNAL } from "../options.js";
import { blueprintFromJson } from "../registry.js";
import { Batcher, inBatches } from "../serving/batcher.js";
import {
  CLASSIFY_OPTIONS,
  type ClassifyOptions,
  type Prediction,
  predicted,
  type Scoring,
  scoringOf,
} from "../serving/labels.js";
import { Served } from "../serving/served.js";
import { call, evaluating, paced, type Steps, scope, step } from "../serving/steps.js";
import { loadNetwork } from "../weights.js";
import type { ImageNetwork, VisionBlueprint } from "./network.js";
import { ImageProcessor } from "./processor.js";

/** A few images already fill a processor's cache, and each is enough work for a GPU. */
const BATCH_IMAGES = 4;

/** Images by their places, in batches of one size. */
function batchesOf(images: readonly m.Tensor[]): number[][] {
  const bySize = new Map<string, number[]>();
  for (const [at, { shape }] of images.entries()) {
    const places = bySize.get(`${shape}`) ?? [];
    bySize.set(`${shape}`, places);
    places.push(at);
  }
  return [...bySize.values()].flatMap((places) => inBatches(places, BATCH_IMAGES));
}

const listed = (images: ImageInput | readonly ImageInput[]): ImageInput[] =>
  Array.isArray(images) ? images.slice() : [images as ImageInput];

export class ImageClassifier extends Served<ImageNetwork> {
  /** The name of each of the model's outputs. Set them after you replace its head. */
  labels: readonly string[];
  readonly #processor: ImageProcessor;
  readonly #scoring: Scoring;
  readonly #batcher = new Batcher<m.Tensor, m.Tensor>({ group: batchesOf, run: (images) => this.#logits(images) });

  /** @internal */
  constructor(model: ImageNetwork, processor: ImageProcessor, labels: readonly string[], scoring: Scoring) {
    super(model);
    [this.#processor, this.labels, this.#scoring] = [processor, labels, scoring];
  }

  /** For each image, the labels with their scores, best first. One image counts as a list of one. */
  classify(images: ImageInput | readonly ImageInput[], options: ClassifyOptions = {}): Promise<Prediction[][]> {
    return loading("classify", () => {
      checkOptions("classify", options, CLASSIFY_OPTIONS);
      const { topK, signal } = options;
      const prepare = (image: ImageInput) => this.#processor.prepare(image, this.device, signal);
      const job = { inputs: listed(images), window: BATCH_IMAGES, prepare, signal };
      return predicted(this.#batcher, job, this.labels, this.#scoring, topK);
    });
  }

  /** Images as the `[n, channels, height, width]` float32 tensor that `model.forward` takes. */
  preprocess(
    images: ImageInput | readonly ImageInput[],
    options: { signal?: AbortSignal | undefined } = {},
  ): Promise<m.Tensor> {
    return loading("preprocess", () => {
      checkOptions("preprocess", options, { signal: SIGNAL });
      return paced(this.#stacked(listed(images), options.signal), () => options.signal?.throwIfAborted());
    });
  }

  *#stacked(images: readonly ImageInput[], signal: AbortSignal | undefined): Steps<m.Tensor> {
    const prepared: m.Tensor[] = [];
    for (const image of images) prepared.push(yield* scope(this.#processor.prepare(image, this.device, signal)));
    return yield* step(() => m.stack(prepared));
  }

  *#logits(images: readonly m.Tensor[]): Steps<m.Tensor[]> {
    const pixels = yield* step(() => m.stack(images));
    const logits = yield* evaluating(this.model, call(this.model, pixels));
    return yield* step(() => logits.unbind(0));
  }
}

/**
 * Loads an image classifier onto the default device.
 *
 * @throws {FileError} If a file is missing, corrupt or cannot be downloaded, or the model is of another kind.
 */
export async function imageClassifier(source: ModelSource, options: SourceOptions = {}): Promise<ImageClassifier> {
  checkOptions("imageClassifier", options, SOURCE_OPTIONS);
  return withFiles("imageClassifier", source, options, async (files) => {
    const json = await configOf(files);
    const blueprint = blueprintFromJson<VisionBlueprint>("vision", json);
    const settings = await preprocessorOf(files, "image_processor");
    const [processor, scoring] = [
      new ImageProcessor(settings, blueprint.processor, blueprint.channels),
      scoringOf(json),
    ];
    return new ImageClassifier(await loadNetwork(files, blueprint), processor, blueprint.labels, scoring);
  });
}

keepOutOfProxies(ImageClassifier);
