// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import { onMoreWork, workerCount } from "../../threads/pool.js";
import { scheduleChore } from "../between-ops.js";
import { scoped } from "../scope.js";
import { wasm } from "../wasm.js";
import { areBetter, race } from "./trial.js";
import { canWidenVectors, whileWidening, widensVectors } from "./v8.js";

/** The rounds of a race that make a tile hot, and those after which an engine has optimised it in the background too. */
const [HOT_ROUNDS, SETTLED_ROUNDS] = [250, 6000];
/** The work after which widening, which takes about 20 ms, is likely to repay itself. */
const WORTH_WIDENING_MS = 40;

let isWarm = false;

/** The first call has the engine optimise the usual tile. A later one widens the other kernels, once the host can. */
function tryWidening(): boolean {
  if (!isWarm) race([0], HOT_ROUNDS);
  const areWide = isWarm && whileWidening(workerCount(), wasm.heatWideKernels);
  isWarm = true;
  if (areWide) onMoreWork(undefined);
  return areWide && areBetter(HOT_ROUNDS);
}

function passes(trial: () => boolean): boolean {
  try {
    return scoped(trial);
  } catch {
    // With no memory or stack to spare, the usual kernels serve.
    return false;
  }
}

/** Tells `use` whether to take the wide kernels, now or between two later ops. */
export function chooseKernels(use: (wide: boolean) => void): void {
  if (widensVectors()) use(passes(() => areBetter(SETTLED_ROUNDS)));
  else if (canWidenVectors())
    onMoreWork((ms) => ms >= WORTH_WIDENING_MS && scheduleChore(() => use(passes(tryWidening))));
}
