// `margay/onnx`. It computes with the main entry's public API alone.
export type { DownloadProgress } from "../models/files/source.js";
export { loadOnnx, type OnnxOptions, type OnnxSource } from "./load.js";
export type { OnnxModel } from "./model.js";
export type { OnnxValue, ValueInfo } from "./signature.js";
