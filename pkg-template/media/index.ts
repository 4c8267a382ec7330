// `margay/media`: image and sound files as tensors, and torchvision's and torchaudio's common transforms.
import "../setup.js";

export * from "./image/blur.js";
export * from "./image/choices.js";
export * from "./image/colours.js";
export * from "./image/geometry.js";
export * from "./image/random.js";
export { type ImageInput, type ImageMode, type ReadImageOptions, readImage } from "./image/read.js";
export * from "./image/values.js";
export { affine, rotate } from "./image/warp.js";
export type { MediaFile, ReadOptions } from "./reading.js";
export { type AudioInput, type ReadAudioOptions, readAudio, readAudioWithRate, type Samples } from "./sound/read.js";
export { Resample, resample } from "./sound/resample.js";
export * from "./sound/spectra.js";
export { Compose } from "./transform.js";
