// Random streams of the user's own, and a place in a stream as a tensor, so that a checkpoint can hold it.
import { named, showShape, showValue, ValueError } from "../errors.js";
import { entropy } from "../generated/margay.js";
import { toBytes } from "../ops/json.js";
import { type RandomState, randomState, Stream, setRandomState, stateOfSeed } from "../ops/stream.js";
import { cpu } from "../runtime/dispatch.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { checkedLayout } from "../tensor/input.js";
import { Tensor } from "../tensor/tensor.js";
import type { Device } from "../types.js";
import { type Arguments, bind } from "./arguments.js";

/** The seed and the count of draws, in 64 bits each. */
const BYTES = 16;
/** As in PyTorch, every new generator has this seed. */
const FIRST_SEED = 67280421310721n;

function encode({ seed, draws }: RandomState): Tensor {
  const words = BigUint64Array.of(seed, BigInt(draws));
  return cpu.create(checkedLayout(dtypeInfo("uint8"), [BYTES]), new Uint8Array(words.buffer));
}

function decode(state: Tensor, getter: string): RandomState {
  const fits = state instanceof Tensor && state.dtype === "uint8" && state.numel === BYTES;
  const [seed, draws] = fits ? new BigUint64Array(toBytes(state).buffer) : [];
  if (!fits || draws > Number.MAX_SAFE_INTEGER) {
    const found =
      state instanceof Tensor ? `this ${state.dtype} tensor of shape ${showShape(state.shape)}` : showValue(state);
    throw new ValueError(`expected what ${getter} gives, not ${found}`);
  }
  return { seed, draws: Number(draws) };
}

/** Where the default random stream stands, as a `uint8` tensor on the CPU that `setRngState` takes. */
export function getRngState(): Tensor {
  return encode(randomState());
}

/** Continues the default random stream from where `getRngState` found it. */
export function setRngState(state: Tensor): void {
  named("setRngState", () => setRandomState(decode(state, "getRngState")));
}

/**
 * A random stream of its own, which every random op takes as `{ generator }`. Its draws leave the default stream where
 * it is. One generator serves both devices.
 */
export class Generator extends Stream {
  /** The device that the constructor was given. It has no effect on the draws. */
  readonly device: Device;

  constructor(...args: Arguments<"device?:Device">) {
    super();
    this.device = bind("Generator", "device?:Device", args).device ?? "cpu";
    this._state = stateOfSeed(FIRST_SEED);
  }

  /** Starts the stream again from a seed. It then draws what the default stream would after `manualSeed(seed)`. */
  manualSeed(seed: number | bigint): this {
    const checked = bind("manualSeed", "seed:Scalar", [seed]).seed;
    named("manualSeed", () => setRandomState(stateOfSeed(checked), this));
    return this;
  }

  /** Starts the stream again from an unpredictable seed, and gives that seed. */
  seed(): bigint {
    return this.manualSeed(entropy()).initialSeed();
  }

  /** The seed that the stream started from. */
  initialSeed(): bigint {
    return randomState(this).seed;
  }

  /** Where the stream stands, as a `uint8` tensor on the CPU that `save` and `setState` take. */
  getState(): Tensor {
    return encode(randomState(this));
  }

  /** Continues from where `getState` found this or another generator. */
  setState(state: Tensor): this {
    named("setState", () => setRandomState(decode(state, "getState"), this));
    return this;
  }

  /** A second generator that will make the same draws as this one. */
  cloneState(): Generator {
    const copy = new (this.constructor as typeof Generator)(this.device);
    copy._state = this._state;
    return copy;
  }
}
