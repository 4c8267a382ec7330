// A check on the GPU cannot throw where it stands, and no kernel reads its result. So that its failure still reaches
// the reads of what the op goes on to compute, the result becomes a guard: a dependency of all that is written while
// the op's scope is open.
import { track } from "../runtime/scope.js";
import { handle, storageOf, type Tensor } from "../tensor/tensor.js";
import { levelsOf, showDim } from "../transforms/batched.js";

let guards: Tensor[] = [];

/** Makes all that is computed on the GPU until the innermost scope closes as spoilt as a tensor is. */
export function dependOn(tensor: Tensor): void {
  const storage = storageOf(tensor);
  if (storage.device !== "webgpu") return;
  // The scope disposes of this handle, which ends the guard. Inside `vmap` it covers every sample.
  guards.push(levelsOf(tensor).reduce(showDim, track(handle(storage, tensor._layout, tensor._offset))));
}

export function openGuards(): readonly Tensor[] {
  if (guards.length > 0) guards = guards.filter((guard) => guard._storage !== null);
  return guards;
}

/** Ends a guard that was opened outside every scope. No op outlasts a job. */
export function closeGuards(): void {
  for (const guard of guards.splice(0)) guard.dispose();
}
