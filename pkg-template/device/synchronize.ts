import { blame } from "../errors.js";
import { backend } from "../runtime/backend.js";
import { deferral } from "../runtime/deferral.js";

/** Waits for all queued work, and rejects if any of it failed. On the CPU an op has finished when it returns. */
export async function synchronize(): Promise<void> {
  try {
    deferral.current?.flush();
    await backend.current?.synchronize();
  } catch (error) {
    throw blame(error, "synchronize");
  }
}
