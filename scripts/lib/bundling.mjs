// What the bundles for Node and for browsers share.
import { readFileSync } from "node:fs";
import { inRoot } from "./steps.mjs";

/** Each entry point's name in `dist`, and its source. `package.json` lists them under `exports`. */
export const ENTRIES = {
  index: "index",
  core: "core/index",
  catniff: "catniff/index",
  linalg: "linalg/index",
  distributed: "distributed/index",
  distributions: "distributions/index",
  media: "media/index",
};
/** The entry points that use only those ones' exports. For browsers each is a bundle of its own, and shares no chunk with them. */
export const ADD_ONS = { models: "models/index", onnx: "onnx/index" };

const { version } = JSON.parse(readFileSync(inRoot("package.json"), "utf8"));

export const common = {
  absWorkingDir: inRoot(),
  bundle: true,
  target: "es2022",
  define: { MARGAY_VERSION: JSON.stringify(version) },
  // Names stay, for stack traces; lines stay short, as Node prints the one that threw.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  logLevel: "warning",
};
