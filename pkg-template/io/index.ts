// What the main entry exports for files.
export { inspectFile, load, loadFrom } from "./load.js";
export { save } from "./save.js";
export { type NodeFileHandle, type SaveTarget, saveTo } from "./save-to.js";
export type * from "./types.js";
