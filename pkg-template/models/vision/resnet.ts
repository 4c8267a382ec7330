// ResNet, as transformers has it: basic or bottleneck blocks, with the stride on a block's 3 by 3 convolution by default.
import * as m from "../../index.js";
import { ACTIVATIONS, type Activation, activationOf } from "../activations.js";
import type { Architecture } from "../architecture.js";
import { renaming } from "../encoders/layer.js";
import { COUNT, listOf, SWITCH } from "../options.js";
import { labelsOf } from "../serving/labels.js";
import { call, chain, inPieces, Stepped, type Steps, step } from "../serving/steps.js";
import type { Weights } from "../weights.js";
import type { VisionBlueprint } from "./network.js";

interface ResNetConfig {
  readonly channels: number;
  readonly stemWidth: number;
  /** For each stage. */
  readonly widths: readonly number[];
  readonly depths: readonly number[];
  readonly isBottleneck: boolean;
  readonly stridesFirstStage: boolean;
  /** Whether a bottleneck's stride is on its first convolution, as in the original paper. */
  readonly stridesEarly: boolean;
  readonly activation: Activation;
  readonly labels: number;
}

/** A convolution with its batch norm, and perhaps an activation. */
class ConvLayer extends Stepped<[m.Tensor]> {
  convolution: m.nn.Conv2d;
  normalization: m.nn.BatchNorm2d;
  readonly #activation: Activation | undefined;
  /** The multiplications for each pixel of the input. */
  readonly #work: number;

  constructor(inputs: number, outputs: number, size: number, stride: number, activation?: Activation) {
    super();
    this.convolution = new m.nn.Conv2d(inputs, outputs, size, { stride, padding: size >> 1, bias: false });
    this.normalization = new m.nn.BatchNorm2d(outputs);
    [this.#activation, this.#work] = [activation, inputs * outputs * (size / stride) ** 2];
  }

  *steps(x: m.Tensor): Steps<m.Tensor> {
    const [length, , height, width] = x.shape;
    const [result] = yield* inPieces(
      { length, device: x.device, dim: 0, work: this.#work * height * width },
      (...span) => {
        const y = this.normalization.forward(this.convolution.forward(span[1] === length ? x : x.narrow(0, ...span)));
        return [this.#activation?.(y) ?? y];
      },
    );
    return result;
  }
}

class Block extends Stepped<[m.Tensor]> {
  shortcut: ConvLayer | undefined;
  layer: ConvLayer[];
  readonly #activation: Activation;

  constructor(inputs: number, outputs: number, stride: number, config: ResNetConfig) {
    super();
    if (inputs !== outputs || stride !== 1) this.shortcut = new ConvLayer(inputs, outputs, 1, stride);
    // The configuration's activation follows the sum. Inside a block, transformers always uses ReLU.
    const [{ relu }, narrow] = [ACTIVATIONS, outputs >> 2];
    const [early, late] = config.stridesEarly ? [stride, 1] : [1, stride];
    this.layer = config.isBottleneck
      ? [
          new ConvLayer(inputs, narrow, 1, early, relu),
          new ConvLayer(narrow, narrow, 3, late, relu),
          new ConvLayer(narrow, outputs, 1, 1),
        ]
      : [new ConvLayer(inputs, outputs, 3, stride, relu), new ConvLayer(outputs, outputs, 3, 1)];
    this.#activation = config.activation;
  }

  *steps(x: m.Tensor): Steps<m.Tensor> {
    const main = yield* chain(x, this.layer, call);
    const residual = this.shortcut ? yield* call(this.shortcut, x) : x;
    return yield* step(() => this.#activation(main.add(residual)));
  }
}

class ResNet extends Stepped<[m.Tensor]> {
  stem: ConvLayer;
  stages: m.nn.ModuleList<Block>[];
  classifier: m.nn.Linear;

  constructor(config: ResNetConfig, weights: Weights) {
    super();
    const { stemWidth, widths, depths } = config;
    this.stem = new ConvLayer(config.channels, stemWidth, 7, 2, config.activation);
    this.stages = widths.map((width, stage) => {
      const [inputs, stride] = stage > 0 ? [widths[stage - 1], 2] : [stemWidth, config.stridesFirstStage ? 2 : 1];
      const block = (at: number) => new Block(at > 0 ? width : inputs, width, at > 0 ? 1 : stride, config);
      return new m.nn.ModuleList(weights.stack(depths[stage], block));
    });
    this.classifier = new m.nn.Linear(widths[widths.length - 1], config.labels);
  }

  *steps(pixels: m.Tensor): Steps<m.Tensor> {
    const stem = yield* call(this.stem, pixels);
    const pooled = yield* step(() => m.nn.functional.maxPool2d(stem, 3, 2, 1));
    const blocks = this.stages.flatMap((stage) => [...stage]);
    const features = yield* chain(pooled, blocks, call);
    return yield* step(() => this.classifier.forward(features.mean([2, 3])));
  }
}

const rename = renaming([
  [/^embedder\.embedder/, "stem"],
  [/^encoder\.(stages\.\d+)\.layers/, "$1"],
  [/^classifier\.1/, "classifier"],
]);

const MOST_STAGES = 32;

export const resnet: Architecture<VisionBlueprint> = {
  kind: "vision",
  modelTypes: ["resnet"],
  fromJson(json) {
    const labels = labelsOf(json, "ImageClassification");
    const [widths, depths] = ["hidden_sizes", "depths"].map((key) => json.required(key, listOf("counts", COUNT)));
    if (widths.length !== depths.length || widths.length === 0 || widths.length > MOST_STAGES)
      throw json.fault(`hidden_sizes and depths must each have an entry for each of 1 to ${MOST_STAGES} stages`);
    const config: ResNetConfig = {
      channels: json.optional("num_channels", COUNT) ?? 3,
      stemWidth: json.optional("embedding_size", COUNT) ?? 64,
      widths,
      depths,
      isBottleneck: json.choice("layer_type", "kind of block", ["basic", "bottleneck"], "bottleneck") === "bottleneck",
      stridesFirstStage: json.optional("downsample_in_first_stage", SWITCH) ?? false,
      stridesEarly: json.optional("downsample_in_bottleneck", SWITCH) ?? false,
      activation: activationOf(json, "hidden_act", "relu"),
      labels: labels.length,
    };
    json.refuseUnknown(/downsample|stride|dilation|groups|norm/);
    const build = (weights: Weights) => new ResNet(config, weights);
    return { prefix: "resnet", rename, build, labels, channels: config.channels, processor: "ConvNext" };
  },
};
