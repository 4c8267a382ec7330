// Layers that only call a function with their settings.

import { type Arguments, bind, declaredIn, type Settings } from "../../api/arguments.js";
import { named, ValueError } from "../../errors.js";
import { detach } from "../../ops/convert.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Dims } from "../../types.js";
import { Module } from "../module.js";

type Constructed<S, Forward> = new (...args: Arguments<S>) => Module & Settings<S> & Forward;

/** A class whose instances have a signature's settings as fields. */
export type Wrapper<S> = Constructed<S, { forward(input: Tensor): Tensor }>;
export type LossWrapper<S, Inputs extends unknown[]> = Constructed<S, { forward(...inputs: Inputs): Tensor }>;

type Body = (...values: never[]) => unknown;

/**
 * A class whose `forward` gives `body` its `count` inputs, then the settings as keyword options. A tensor among those becomes a
 * buffer. With `takesMode`, `training` is an option too.
 */
export function wrap<S extends string>(body: Body, signature: S, takesMode = false, count = 1): Wrapper<S> {
  const run = body as (...values: unknown[]) => Tensor;
  let names: string[] | undefined;
  return class extends Module {
    constructor(...args: unknown[]) {
      super();
      for (const [name, value] of Object.entries(bind<string>(this, signature, args) as object)) {
        if (value instanceof Tensor)
          this.registerBuffer(
            name,
            named(new.target.name, () => detach(value)),
          );
        else Object.assign(this, { [name]: value });
      }
    }

    override _isPyTorchs(field: string): boolean {
      return declaredIn(signature).some(({ name }) => name === field);
    }

    forward(...inputs: unknown[]): Tensor {
      names ??= [...declaredIn(signature).map(({ name }) => name), ...(takesMode ? ["training"] : [])];
      if (inputs.length !== count) {
        const wanted = count === 1 ? "1 input" : `${count} inputs`;
        throw new ValueError(`forward takes ${wanted}, not ${inputs.length}`, this.constructor.name);
      }
      if (names.length === 0) return run(...inputs);
      const options: Record<string, unknown> = {};
      for (const name of names) options[name] = Reflect.get(this, name);
      return run(...inputs, options);
    }
  } as unknown as Wrapper<S>;
}

/** As `wrap`, for a function of two tensors. */
export const wrapPair = <S extends string>(body: Body, signature: S): LossWrapper<S, [input: Tensor, target: Tensor]> =>
  wrap(body, signature, false, 2);

/** As `wrap`, for a function of three tensors. */
export const wrapTriple = <S extends string>(body: Body, signature: S): LossWrapper<S, [Tensor, Tensor, Tensor]> =>
  wrap(body, signature, false, 3);

/** As `wrap`, for a function of means, targets and variances. */
export const wrapVariance = <S extends string>(
  body: Body,
  signature: S,
): LossWrapper<S, [input: Tensor, target: Tensor, variance: Tensor | number]> => wrap(body, signature, false, 3);

type MaxPoolWrapper<S> = new <Indices extends boolean = false>(
  ...args: Arguments<S> | [...sizes: Dims[], options: Partial<Settings<S>> & { returnIndices: Indices }]
) => Module &
  Settings<S> & { forward(input: Tensor): Indices extends true ? [values: Tensor, indices: Tensor] : Tensor };

/** As `wrap`, for a max pool, which gives two tensors if its options have `returnIndices`. */
export const wrapMaxPool = <S extends string>(body: Body, signature: S): MaxPoolWrapper<S> =>
  wrap(body, signature) as unknown as MaxPoolWrapper<S>;

type Lengths = Tensor | readonly number[];

/** As `wrap`, for a function of two batches of sequences and their lengths. */
export const wrapAlignment = <S extends string>(
  body: Body,
  signature: S,
): LossWrapper<S, [logProbs: Tensor, targets: Tensor, inputLengths: Lengths, targetLengths: Lengths]> =>
  wrap(body, signature, false, 4);
