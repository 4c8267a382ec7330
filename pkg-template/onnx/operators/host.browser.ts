// In a page the kernels of `linalg` and `fft` are a download of their own, which only a model that uses them waits for.
import type * as Node from "./host.js";

export const loadLinalg: typeof Node.loadLinalg = () => import("../../linalg/index.js");
