// The place in the random stream as a tensor, so that a checkpoint can hold it.
import { showShape, showValue, ValueError } from "../errors.js";
import { toBytes } from "../ops/json.js";
import { randomState, setRandomState } from "../ops/random.js";
import { cpu } from "../runtime/dispatch.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { checkedLayout } from "../tensor/input.js";
import { Tensor } from "../tensor/tensor.js";

/** The seed and the count of draws, in 64 bits each. */
const BYTES = 16;

/** Where the random stream stands, as a `uint8` tensor on the CPU that `setRngState` takes. */
export function getRngState(): Tensor {
  const { seed, draws } = randomState();
  const words = BigUint64Array.of(seed, BigInt(draws));
  return cpu.create(checkedLayout(dtypeInfo("uint8"), [BYTES]), new Uint8Array(words.buffer));
}

/** Continues the random stream from where `getRngState` found it. */
export function setRngState(state: Tensor): void {
  const fits = state instanceof Tensor && state.dtype === "uint8" && state.numel === BYTES;
  const [seed, draws] = fits ? new BigUint64Array(toBytes(state).buffer) : [];
  if (!fits || draws > Number.MAX_SAFE_INTEGER) {
    const found =
      state instanceof Tensor ? `this ${state.dtype} tensor of shape ${showShape(state.shape)}` : showValue(state);
    throw new ValueError(`expected what getRngState gives, not ${found}`, "setRngState");
  }
  setRandomState({ seed, draws: Number(draws) });
}
