// What `imageClassifier` needs from an architecture.
import type * as m from "../../index.js";
import type { Blueprint } from "../weights.js";

export interface ImageNetwork extends m.nn.Module {
  /** The last layer. To fine-tune on other labels, put a new one in its place. */
  classifier: m.nn.Linear;
  /** `[batch, labels]` logits for `[batch, channels, height, width]` pixels, as `preprocess` gives them. */
  forward(pixels: m.Tensor): m.Tensor;
}

/** What an architecture of the kind `"vision"` gives for a configuration. */
export interface VisionBlueprint extends Blueprint<ImageNetwork> {
  readonly labels: readonly string[];
  readonly channels: number;
  /** Its class of image processor in transformers, for a `preprocessor_config.json` that names none. */
  readonly processor: string;
}
