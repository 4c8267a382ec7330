// `grad`, `valueAndGrad`, `vjp` and `jvp`.
import { isPlainObject, unflatten } from "../api/tree.js";
import { requiresGrad } from "../autograd/graph.js";
import { withRecording } from "../autograd/mode.js";
import { onesFor } from "../backward/engine.js";
import { named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { zeros } from "../ops/create.js";
import type { Tensor } from "../tensor/tensor.js";
import { requireReal, scopedBeside, settingsOf, type Transformable } from "./arguments.js";
import { matching, pull, Tape, watched } from "./tape.js";

/** The position of an argument, or a list of positions. */
export type Argnums = number | readonly number[];

export interface GradOptions<N extends Argnums = Argnums, Aux extends boolean = boolean> {
  /** What to differentiate by; 0. A list gives a list of gradients. */
  argnums?: N | undefined;
  /** Whether the function gives `[output, aux]`, of which `aux` is passed on and not differentiated; false. */
  hasAux?: Aux | undefined;
}

/** The arguments that `argnums` names. */
export type Chosen<Args extends unknown[], N> = N extends number
  ? Args[N]
  : { -readonly [K in keyof N]: Args[N[K] & number] };
export type OutputOf<R, Aux> = Aux extends true ? (R extends readonly unknown[] ? R[0] : never) : R;
type AuxOf<R> = R extends readonly unknown[] ? R[1] : never;
export type WithAux<T, R, Aux> = Aux extends true ? [T, AuxOf<R>] : T;
type Loss = Tensor | readonly [Tensor, unknown];

function differentiate(op: string, fn: Transformable, given: unknown[], withValue: boolean): Transformable {
  const [argnums = 0, hasAux = false] = settingsOf(op, fn, given, ["argnums", "hasAux"]) as [Argnums?, boolean?];
  return (...args) =>
    named(op, () => {
      const tape = new Tape(fn, args, argnums, hasAux);
      const { outputs, outputStructure, inputs, inputStructure, value, aux, isNested } = tape;
      if (outputStructure !== null) {
        throw new ValueError(`the function must give one tensor, not ${showValue(value)}; for more, pass hasAux`);
      }
      const [{ shape }] = outputs;
      if (shape.length > 0) {
        throw new ShapeError(`the function must give a 0-d tensor, not ${showShape(shape)}; use sum, vjp or jacobian`);
      }
      requireReal(outputs[0]);
      const grads = scopedBeside(value, () => pull(outputs, inputs, [onesFor(value as Tensor)], isNested, isNested));
      if (!isNested) tape.release();
      const nested = unflatten(inputStructure, grads);
      if (withValue) return [hasAux ? [value, aux] : value, nested];
      return hasAux ? [nested, aux] : nested;
    });
}

/**
 * The function that gives the gradient of `fn`, which must give a 0-d tensor. The gradient is nested as the argument
 * is. With `hasAux` it gives `[gradient, aux]`.
 */
export function grad<Args extends unknown[], R extends Loss, const N extends Argnums = 0, Aux extends boolean = false>(
  fn: (...args: Args) => R,
  options?: GradOptions<N, Aux>,
): (...args: Args) => WithAux<Chosen<Args, N>, R, Aux>;
export function grad<Args extends unknown[], R extends Loss, const N extends Argnums = 0, Aux extends boolean = false>(
  fn: (...args: Args) => R,
  argnums: N,
  hasAux?: Aux,
): (...args: Args) => WithAux<Chosen<Args, N>, R, Aux>;
export function grad(fn: Transformable, ...settings: unknown[]): Transformable {
  return differentiate("grad", fn, settings, false);
}

/** As `grad`, but the function gives `[value, gradient]`; with `hasAux`, `[[value, aux], gradient]`. */
export function valueAndGrad<Args extends unknown[], R extends Loss, const N extends Argnums = 0>(
  fn: (...args: Args) => R,
  options?: GradOptions<N>,
): (...args: Args) => [R, Chosen<Args, N>];
export function valueAndGrad<Args extends unknown[], R extends Loss, const N extends Argnums = 0>(
  fn: (...args: Args) => R,
  argnums: N,
  hasAux?: boolean,
): (...args: Args) => [R, Chosen<Args, N>];
export function valueAndGrad(fn: Transformable, ...settings: unknown[]): Transformable {
  return differentiate("valueAndGrad", fn, settings, true);
}

/**
 * Calls `fn`, and gives `[output, pullback]`; with a trailing `{ hasAux: true }`, `aux` too. `pullback` takes
 * cotangents that are nested as the output is, and gives a gradient for each of `primals`. It can be called many times.
 */
export function vjp<Args extends unknown[], Output, Aux>(
  fn: (...args: Args) => readonly [Output, Aux],
  ...primals: [...Args, { hasAux: true }]
): [Output, (cotangents: Output) => Args, Aux];
export function vjp<Args extends unknown[], R>(
  fn: (...args: Args) => R,
  ...primals: Args
): [R, (cotangents: R) => Args];
export function vjp(fn: Transformable, ...primals: unknown[]): unknown[] {
  const last = primals.at(-1);
  const options = isPlainObject(last) && typeof last.hasAux === "boolean" ? primals.splice(-1) : [];
  const [hasAux = false] = settingsOf("vjp", fn, options, ["hasAux"]) as [boolean?];
  const tape = named("vjp", () => new Tape(fn, primals, [...primals.keys()], hasAux));
  const pullback = (cotangents: unknown): unknown =>
    named("vjp", () => {
      const starts = matching("cotangents", cotangents, tape.outputStructure, tape.outputs);
      const grads = scopedBeside(starts, () => pull(tape.outputs, tape.inputs, starts, tape.needsGraph(starts)));
      return unflatten(tape.inputStructure, grads);
    });
  return hasAux ? [tape.value, pullback, tape.aux] : [tape.value, pullback];
}

/**
 * Calls `fn` on the list `primals`, and gives `[output, derivative]`, where the derivative is in the direction of
 * `tangents`; with `hasAux`, `aux` too.
 */
export function jvp<Args extends unknown[], R, Aux extends boolean = false>(
  fn: (...args: Args) => R,
  primals: readonly [...Args],
  tangents: readonly [...NoInfer<Args>],
  options?: { hasAux?: Aux | undefined },
): Aux extends true ? [OutputOf<R, Aux>, OutputOf<R, Aux>, AuxOf<R>] : [R, R] {
  const [hasAux = false] = settingsOf("jvp", fn, [options], ["hasAux"]) as [boolean?];
  if (!Array.isArray(primals)) throw new ValueError(`primals must be an array, not ${showValue(primals)}`, "jvp");
  return named("jvp", () => {
    const tape = new Tape(fn as never, primals, [...primals.keys()], hasAux);
    const directions = matching("tangents", tangents, tape.inputStructure, tape.inputs);
    const create = tape.needsGraph(directions);
    // The pullback is linear in its cotangents, and its own pullback is the derivative that is wanted.
    const derivatives = scopedBeside(tape.value, () => {
      const cotangents = tape.outputs.map((output) => {
        const zero = P.expand(zeros([], output.dtype), output.shape);
        return requiresGrad(output) ? withRecording(false, () => watched(zero)) : zero;
      });
      const grads = pull(tape.outputs, tape.inputs, cotangents, true);
      const pushed = pull(grads, cotangents, directions, create);
      tape.survey(grads);
      if (!create) tape.release();
      return pushed;
    });
    return [tape.value, unflatten(tape.outputStructure, derivatives), ...(hasAux ? [tape.aux] : [])];
  }) as never;
}
