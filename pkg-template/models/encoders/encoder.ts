// What the loaders of text encoders need from an architecture.
import * as m from "../../index.js";
import type { Activation } from "../activations.js";
import { call, Stepped, type Steps, step } from "../serving/steps.js";
import type { Blueprint } from "../weights.js";

/** `[batch, length]` int32 ids; a mask that is false at padding, which comes last; and which text of a pair a token is from. */
export type EncoderInputs = [ids: m.Tensor, mask?: m.Tensor | undefined, segments?: m.Tensor | undefined];

/** An encoder gives `[batch, length, width]` states, and one with a classification head `[batch, labels]` logits. */
export type TextNetwork = m.nn.Module & { forward(...inputs: EncoderInputs): m.Tensor };

/** What an architecture of the kind `"encoder"` gives for a configuration. */
export interface EncoderBlueprint extends Blueprint<TextNetwork> {
  readonly vocabulary: number;
  readonly width: number;
  /** The most tokens that it has positions for. */
  readonly maxTokens: number;
  /** Whether it has embeddings that tell the two texts of a pair apart. */
  readonly hasSegments?: boolean | undefined;
  /** Its head for classifying, if it has one. */
  readonly head?: Head | undefined;
}

/** A head pools the states, passes them through a dense layer, an activation and perhaps a norm, and gives the logits. */
export interface Head {
  /** The names in the file of the layers `dense`, `norm` and `classifier`, once the prefix is off. */
  readonly names: Readonly<Record<string, string>>;
  readonly activation: Activation;
  /** Whether it takes the mean of the states, and not the first. */
  readonly takesMean?: boolean;
  readonly hasDenseBias?: boolean;
  norm?(): m.nn.LayerNorm;
}

class SequenceClassifier extends Stepped<EncoderInputs> {
  dense: m.nn.Linear;
  norm: m.nn.LayerNorm | undefined;
  classifier: m.nn.Linear;
  readonly #head: Head;

  constructor(
    public encoder: TextNetwork,
    head: Head,
    width: number,
    labels: number,
  ) {
    super();
    this.dense = new m.nn.Linear(width, width, head.hasDenseBias ?? true);
    this.norm = head.norm?.();
    this.classifier = new m.nn.Linear(width, labels);
    this.#head = head;
  }

  *steps(...inputs: EncoderInputs): Steps<m.Tensor> {
    const [states, [, mask], { takesMean, activation }] = [yield* call(this.encoder, ...inputs), inputs, this.#head];
    return yield* step(() => {
      const pooled = !takesMean ? states.select(1, 0) : mask ? states.meanPooling(mask) : states.mean(1);
      const features = activation(this.dense.forward(pooled));
      return this.classifier.forward(this.norm?.forward(features) ?? features);
    });
  }
}

/** The blueprint of an encoder under its classification head. */
export function withHead(body: EncoderBlueprint, head: Head, labels: number): Blueprint<TextNetwork> {
  const fields = new Map(Object.entries(head.names).map(([field, name]) => [name, field]));
  return {
    prefix: body.prefix,
    rename(name) {
      const dot = name.lastIndexOf(".");
      const field = fields.get(name.slice(0, dot));
      if (field !== undefined) return field + name.slice(dot);
      const key = body.rename === undefined ? name : body.rename(name);
      return key && `encoder.${key}`;
    },
    build: (weights) => new SequenceClassifier(body.build(weights), head, body.width, labels),
  };
}
