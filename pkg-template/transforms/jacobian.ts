// `jacobian` and `hessian`: pullbacks of all the unit vectors in one batched pass.

import { unflatten } from "../api/tree.js";
import { named } from "../errors.js";
import * as P from "../generated/primitives.js";
import { contiguous } from "../ops/convert.js";
import type { Tensor } from "../tensor/tensor.js";
import { requireReal, scopedBeside, settingsOf, type Transformable } from "./arguments.js";
import type { Argnums, Chosen, GradOptions, OutputOf, WithAux } from "./derivatives.js";
import { pull, Tape } from "./tape.js";
import { vmap } from "./vmap.js";

export interface JacobianOptions<N extends Argnums = Argnums, Aux extends boolean = boolean>
  extends GradOptions<N, Aux> {
  /** The most rows to compute at once, to bound memory; all. */
  chunkSize?: number | undefined;
}

/** A nested value with `Leaf` in the place of each tensor. */
type Nested<T, Leaf> = T extends Tensor ? Leaf : { [K in keyof T]: Nested<T[K], Leaf> };

/** The derivatives of one output by each input. */
function blocksOf({ inputs, isNested }: Tape, output: Tensor, chunkSize: number | undefined): Tensor[] {
  const row = (index: Tensor): Tensor[] => {
    const unit = P.view(P.cast(P.eq(P.arange(0, 1, output.numel, "int32"), index), output.dtype), output.shape);
    return pull([output], inputs, [unit], isNested);
  };
  const rows = vmap(row, { randomness: "same", chunkSize })(P.arange(0, 1, output.numel, "int32"));
  return rows.map((block, at) => contiguous(P.reshape(block, [...output.shape, ...inputs[at].shape])));
}

function jacobianOf(op: string, fn: Transformable, settings: unknown[]): Transformable {
  const [argnums = 0, hasAux = false, chunkSize] = settings as [Argnums?, boolean?, number?];
  return (...args) =>
    named(op, () => {
      const tape = new Tape(fn, args, argnums, hasAux);
      tape.outputs.forEach(requireReal);
      const blocks = tape.outputs.map((output) => scopedBeside(tape.value, () => blocksOf(tape, output, chunkSize)));
      if (!tape.isNested) tape.release();
      const nested = unflatten(
        tape.outputStructure,
        blocks.map((block) => unflatten(tape.inputStructure, block)),
      );
      return hasAux ? [nested, tape.aux] : nested;
    });
}

const NAMES = ["argnums", "hasAux", "chunkSize"];

/**
 * The function that gives the derivative of each element of `fn`'s output by each of its argument, in the shape
 * `[...output.shape, ...argument.shape]`. Each tensor of a nested output gets a value that is nested as the argument is.
 */
export function jacobian<Args extends unknown[], R, const N extends Argnums = 0, Aux extends boolean = false>(
  fn: (...args: Args) => R,
  options?: JacobianOptions<N, Aux>,
): (...args: Args) => WithAux<Nested<OutputOf<R, Aux>, Chosen<Args, N>>, R, Aux>;
export function jacobian<Args extends unknown[], R, const N extends Argnums = 0, Aux extends boolean = false>(
  fn: (...args: Args) => R,
  argnums: N,
  hasAux?: Aux,
): (...args: Args) => WithAux<Nested<OutputOf<R, Aux>, Chosen<Args, N>>, R, Aux>;
export function jacobian(fn: Transformable, ...settings: unknown[]): Transformable {
  return jacobianOf("jacobian", fn, settingsOf("jacobian", fn, settings, NAMES));
}

/** The `jacobian` of the `jacobian`: for a 0-d output, the matrix of second derivatives. */
export function hessian<Args extends unknown[], R, const N extends Argnums = 0, Aux extends boolean = false>(
  fn: (...args: Args) => R,
  options?: JacobianOptions<N, Aux>,
): (...args: Args) => WithAux<Nested<OutputOf<R, Aux>, Nested<Chosen<Args, N>, Chosen<Args, N>>>, R, Aux>;
export function hessian<Args extends unknown[], R, const N extends Argnums = 0, Aux extends boolean = false>(
  fn: (...args: Args) => R,
  argnums: N,
  hasAux?: Aux,
): (...args: Args) => WithAux<Nested<OutputOf<R, Aux>, Nested<Chosen<Args, N>, Chosen<Args, N>>>, R, Aux>;
export function hessian(fn: Transformable, ...settings: unknown[]): Transformable {
  const checked = settingsOf("hessian", fn, settings, NAMES);
  return jacobianOf("hessian", jacobianOf("hessian", fn, checked), checked);
}
