// What the random transforms share. Each call draws its settings once for a whole batch, as in torchvision.
import type { Settings } from "../../api/arguments.js";
import { showShape, ValueError } from "../../errors.js";
import { rand } from "../../generated/namespaces/root.js";
import { type Wrapper, wrap } from "../../nn/layers/wrap.js";
import { withGenerator } from "../../ops/stream.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Generator } from "../../types.js";
import { transform } from "../transform.js";
import { sizeOf } from "./sizes.js";

/** Draws come from margay's generator, so that `manualSeed` repeats them, and on the CPU, where reading one is free. */
export const uniform = (low: number, high: number): number =>
  low + (high - low) * Number(rand([], "float32", { device: "cpu" }).item());

export const upTo = (most: number): number => Math.floor(uniform(0, most + 1));

/** True with the probability `p`. */
export function happens(p: number): boolean {
  if (!(p >= 0 && p <= 1)) throw new ValueError(`p must be from 0 to 1, not ${p}`);
  return uniform(0, 1) < p;
}

/** The class of a random transform, which takes a `generator` after the settings of `signature`. */
export function drawing<S extends string>(
  name: string,
  signature: S,
  body: (image: Tensor, settings: Settings<S>) => Tensor,
): Wrapper<`${S}, generator?:Generator`> {
  const apply = (image: Tensor, { generator, ...options }: { generator?: Generator }) =>
    withGenerator(generator, () => transform(name, image, signature, [options], (all) => body(image, all)));
  return wrap(apply, `${signature}, generator?:Generator`);
}

/** The body of a transform that applies a function with the probability `p`. */
export const sometimes =
  (apply: (image: Tensor) => Tensor) =>
  (image: Tensor, { p }: { p: number }): Tensor => {
    sizeOf(image);
    return happens(p) ? apply(image) : image;
  };

export type Bounds = [least: number, most: number];

/** A setting that is a range, which must lie from `least` to `most`. */
export function boundsOf(name: string, values: readonly number[], least = -Infinity, most = Infinity): Bounds {
  const [low, high] = values;
  if (values.length === 2 && least <= low && low <= high && high <= most && high - low < Infinity) return [low, high];
  const limits =
    most < Infinity ? ` from ${least} to ${most}` : least > 0 ? " above 0" : least === 0 ? " from 0 up" : "";
  throw new ValueError(`${name} must be [least, most]${limits}, not ${showShape(values)}`);
}

/** A setting that is a range, or how far one reaches on either side of `centre`. */
export function around(name: string, given: number | readonly number[], centre: number, ...limits: number[]): Bounds {
  if (typeof given !== "number") return boundsOf(name, given, ...limits);
  if (!(given >= 0)) throw new ValueError(`${name} must not be negative, but is ${given}`);
  return boundsOf(name, [centre > 0 ? Math.max(centre - given, 0) : -given, centre + given], ...limits);
}
