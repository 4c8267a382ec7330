// In-place updates that take several ops: some read the target, and the last one writes it.
import { reachOf } from "../tensor/layout.js";
import { storageOf, type Tensor } from "../tensor/tensor.js";
import { isSharedBuffer } from "./block.js";
import { Snapshot } from "./shared-writes.js";

/**
 * Runs such an update. If other threads write the target too, all its ops see the target as it is now. The elements
 * that the update leaves alone then count as unchanged, and are not stored over newer values.
 */
export function updating<T>(target: Tensor, update: () => T): T {
  const storage = storageOf(target);
  const shared = storage.external;
  if (shared === null || !isSharedBuffer(shared.buffer) || target.numel === 0) return update();
  const [first, last] = reachOf(target._layout, target._offset);
  const { bits } = target._layout.info;
  storage.snapshot = new Snapshot(shared, Math.floor((first * bits) / 8), Math.ceil(((last + 1) * bits) / 8));
  try {
    return update();
  } finally {
    storage.snapshot = undefined;
  }
}
