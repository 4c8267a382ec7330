// `margay.nn`
export * as functional from "../generated/namespaces/nn.functional.js";
export * as init from "./init.js";
export * from "./layers/activations.js";
export { MultiheadAttention } from "./layers/attention.js";
export { Bilinear } from "./layers/bilinear.js";
export { GRUCell, LSTMCell, RNNCell } from "./layers/cells.js";
export { ModuleDict, ModuleList, Sequential } from "./layers/containers.js";
export { Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d } from "./layers/conv.js";
export { Embedding } from "./layers/embedding.js";
export { EmbeddingBag } from "./layers/embedding-bag.js";
export { GaussianNLLLoss } from "./layers/gaussian-loss.js";
export { Linear } from "./layers/linear.js";
export * from "./layers/losses.js";
export {
  BatchNorm,
  BatchNorm1d,
  BatchNorm2d,
  BatchNorm3d,
  GroupNorm,
  InstanceNorm,
  InstanceNorm1d,
  InstanceNorm2d,
  InstanceNorm3d,
  LayerNorm,
  RMSNorm,
} from "./layers/norms.js";
export * from "./layers/padding.js";
export { ParameterDict, ParameterList } from "./layers/parameter-containers.js";
export { GRU, LSTM, RNN } from "./layers/recurrent.js";
export { LocalResponseNorm } from "./layers/response-norm.js";
export * from "./layers/shapes.js";
export {
  Transformer,
  TransformerDecoder,
  TransformerDecoderLayer,
  TransformerEncoder,
  TransformerEncoderLayer,
} from "./layers/transformer.js";
export { MaxUnpool1d, MaxUnpool2d, MaxUnpool3d } from "./layers/unpooling.js";
export { Module } from "./module.js";
export { Parameter } from "./parameter.js";
export { state } from "./state.js";
export * as utils from "./utils.js";
