// The table of operators, by family. Outside the standard domain, an operator's key starts with its domain.
import { ATTENTION } from "./attention.js";
import { BLOCKS } from "./blocks.js";
import { CASTS } from "./casts.js";
import { CONTROL_FLOW } from "./control.js";
import { CONVOLUTION } from "./convolution.js";
import type { Operator, Table } from "./define.js";
import { ELEMENTWISE } from "./elementwise.js";
import { INDEXING } from "./indexing.js";
import { LOSSES } from "./losses.js";
import { MICROSOFT_ATTENTION } from "./microsoft-attention.js";
import { NORMS } from "./norms.js";
import { POOLING } from "./pooling.js";
import { PRODUCTS } from "./products.js";
import { QUANTIZED } from "./quantized.js";
import { RANDOMS } from "./random.js";
import { RECURRENTS } from "./recurrent.js";
import { REDUCTIONS } from "./reductions.js";
import { RESIZING } from "./resize.js";
import { SEQUENCES } from "./sequences.js";
import { SHAPES } from "./shapes.js";
import { SIGNAL } from "./signal.js";
import { VISION } from "./vision.js";

/** `scripts/generate/onnx-operators.mjs` makes the list in `docs/onnx.md` from this. */
export const FAMILIES: Readonly<Record<string, Table>> = {
  "arithmetic and activations": ELEMENTWISE,
  "shapes and casts": { ...SHAPES, ...CASTS },
  indexing: INDEXING,
  reductions: REDUCTIONS,
  products: PRODUCTS,
  "convolution and pooling": { ...CONVOLUTION, ...POOLING },
  "norms and losses": { ...NORMS, ...LOSSES },
  attention: { ...ATTENTION, ...MICROSOFT_ATTENTION },
  "recurrent layers": RECURRENTS,
  images: { ...RESIZING, ...VISION },
  signals: SIGNAL,
  "random numbers": RANDOMS,
  quantisation: { ...QUANTIZED, ...BLOCKS },
  "control flow": CONTROL_FLOW,
  "sequences and optionals": SEQUENCES,
};

export const OPERATORS: ReadonlyMap<string, Operator> = new Map(Object.values(FAMILIES).flatMap(Object.entries));
