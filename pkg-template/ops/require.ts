// Errors that depend on elements. As a primitive, a check can wait with the ops around it, in `jit` or a lazy graph.

import { ValueError } from "../errors.js";
import { backend, requireBackend } from "../runtime/backend.js";
import { execute } from "../runtime/dispatch.js";
import { scripted } from "../runtime/primitive.js";
import { contiguousLayout } from "../tensor/layout.js";
import { flatValues } from "../tensor/output.js";
import type { Tensor } from "../tensor/tensor.js";
import { all } from "./reduce.js";

/** Its result means nothing. Under `vmap` its input has an element for each sample. */
export const CHECK = scripted<[complaint: string]>("check", {
  plan: ([holds]) => [contiguousLayout((holds as Tensor)._layout.info, (holds as Tensor).shape)],
  run([holds], _, [complaint]) {
    if (flatValues(holds as Tensor).includes(0)) throw new ValueError(complaint);
  },
  gpu: ([holds], [complaint]) => [requireBackend().checkLater(holds as Tensor, complaint)],
});

/**
 * Throws a `ValueError` unless every element is set. On the GPU it is thrown by the reads of what is computed from here
 * to the end of the innermost scope, which is that of the calling op. A later scope can depend on the result too.
 */
export function requireAll(holds: Tensor, complaint: string): Tensor {
  const checked = execute(CHECK, [all(holds)], [complaint]);
  backend.current?.dependOn(checked);
  return checked;
}
