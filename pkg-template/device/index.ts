// What the main entry exports for choosing a device, and for sharing data with an application's graphics.
export type { GpuTuner } from "../types.js";
export { type FromBufferOptions, fromGPUBuffer, gpuDevice, type ToBufferOptions, toGPUBuffer } from "./buffers.js";
export {
  type Canvas,
  fromImage,
  type ImageSource,
  type Pixels,
  toCanvas,
  toImageBitmap,
  toImageData,
} from "./images.js";
export { type InitOptions, init } from "./init.js";
export { synchronize } from "./synchronize.js";
export { gpuTuner, useDeterministicAlgorithms } from "./tuning.js";
