// Checks gradients against finite differences.

import { enableGrad } from "../autograd/mode.js";
import { AutogradError, blame, showValue, ValueError } from "../errors.js";
import { bounded } from "../ops/checks.js";
import { randn } from "../ops/random.js";
import { tidy } from "../runtime/lifetimes.js";
import { checkOptions } from "../runtime/options.js";
import { synchronous } from "../runtime/synchronous.js";
import { isComplexTensor, realOf, withPairs } from "../tensor/complex.js";
import { fromBytes } from "../tensor/input.js";
import { withElements } from "../tensor/output.js";
import { Tensor } from "../tensor/tensor.js";
import { grad } from "./backward.js";

export interface GradcheckOptions {
  /** The step of the finite differences; 1e-6. */
  eps?: number;
  /** A derivative may be off by `atol + rtol * |numerical|`; 1e-5 and 1e-3. */
  atol?: number;
  rtol?: number;
  /** Whether a mismatch throws an error that describes it, or only gives `false`; true. */
  raiseException?: boolean;
}

/** A function whose results are checked. Those that are not floating-point are passed over. */
export type Checked<Inputs extends readonly unknown[]> = (...inputs: Inputs) => Tensor | readonly Tensor[];

type AnyChecked = (...inputs: unknown[]) => Tensor | readonly Tensor[];

const elements = (tensor: Tensor): Float64Array =>
  withPairs(tensor, (real) => withElements(real, "float64", (values) => (values as Float64Array).slice()));
/** A complex element counts as two. */
const countOf = (tensor: Tensor): number => tensor.numel * (isComplexTensor(tensor) ? 2 : 1);
const variablesOf = (inputs: readonly unknown[]): Tensor[] =>
  [...new Set(inputs)].filter((input): input is Tensor => input instanceof Tensor && input.requiresGrad);

function floatResults(fn: AnyChecked, inputs: readonly unknown[]): Tensor[] {
  if (typeof fn !== "function") throw new ValueError(`expected a function, not ${showValue(fn)}`);
  return [bounded(synchronous(fn(...inputs)))].flat().filter((result) => {
    if (result instanceof Tensor) return result._layout.info.isInexact;
    throw new ValueError(`the function must return tensors, not ${showValue(result)}`);
  });
}

/** For each element of each result, its gradient with respect to each variable. */
function analyticRows(results: Tensor[], variables: Tensor[]): Float64Array[][] {
  return results.flatMap((result) =>
    Array.from({ length: countOf(result) }, (_, at) =>
      tidy(() => {
        const seed = new Float64Array(countOf(result)).fill(1, at, at + 1);
        const start = fromBytes(seed, result.shape, isComplexTensor(result) ? "complex128" : "float64");
        const grads: (Tensor | null)[] = result.requiresGrad
          ? grad([result], variables, [start], true, false, true)
          : [];
        return variables.map((variable, which) => {
          const found = grads[which];
          return found ? elements(found) : new Float64Array(countOf(variable));
        });
      }),
    ),
  );
}

function findMismatch(fn: AnyChecked, inputs: readonly unknown[], options: GradcheckOptions): string | undefined {
  const { eps = 1e-6, atol = 1e-5, rtol = 1e-3 } = options;
  const variables = variablesOf(inputs);
  if (variables.length === 0) throw new ValueError("no input requires a gradient");
  const rows = analyticRows(floatResults(fn, inputs), variables);
  for (const [which, variable] of variables.entries()) {
    const values = elements(variable);
    const evaluate = (at: number, step: number): number[] =>
      tidy(() => {
        const moved = new Tensor(
          values.map((value, index) => (index === at ? value + step : value)),
          {
            shape: variable.shape,
            dtype: variable.dtype,
            requiresGrad: true,
          },
        );
        return floatResults(
          fn,
          inputs.map((input) => (input === variable ? moved : input)),
        ).flatMap((result) => [...elements(result)]);
      });
    for (let at = 0; at < values.length; at++) {
      const [above, below] = [evaluate(at, eps), evaluate(at, -eps)];
      for (const [row, gradients] of rows.entries()) {
        const [numerical, analytic] = [(above[row] - below[row]) / (2 * eps), gradients[which][at]];
        if (Math.abs(analytic - numerical) <= atol + rtol * Math.abs(numerical)) continue;
        const hint =
          realOf(variable.dtype) === "float64"
            ? ""
            : `; ${variable.dtype} may be too coarse for this check, so use float64`;
        return `result element ${row} by element ${at} of input ${inputs.indexOf(variable)} is ${analytic}, but finite differences give ${numerical}${hint}`;
      }
    }
  }
  return undefined;
}

function check(op: string, options: GradcheckOptions, search: () => string | undefined): boolean {
  try {
    checkOptions(options, ["eps", "atol", "rtol", "raiseException"]);
    const mismatch = enableGrad(search);
    if (mismatch !== undefined && options.raiseException !== false) throw new AutogradError(mismatch);
    return mismatch === undefined;
  } catch (error) {
    throw blame(error, op);
  }
}

const listOf = (inputs: unknown): readonly unknown[] => (Array.isArray(inputs) ? bounded(inputs, 0) : [inputs]);

/** Compares every derivative of `fn`, by the inputs that require a gradient, with finite differences. Use float64. */
export function gradcheck<const Inputs extends readonly unknown[]>(
  fn: Checked<Inputs>,
  inputs: Inputs,
  options: GradcheckOptions = {},
): boolean {
  return check("gradcheck", options, () => findMismatch(fn as unknown as AnyChecked, listOf(inputs), options));
}

/** As `gradcheck`, for the second derivatives. */
export function gradgradcheck<const Inputs extends readonly unknown[]>(
  fn: Checked<Inputs>,
  inputs: Inputs,
  options: GradcheckOptions = {},
): boolean {
  return check("gradgradcheck", options, () => {
    const [first, own] = [fn as unknown as AnyChecked, listOf(inputs)];
    const starts = floatResults(first, own).map((result) => randn(result.shape, result.dtype).requiresGrad_());
    const gradient: AnyChecked = (...all) => {
      const values = all.slice(0, own.length);
      const results = floatResults(first, values);
      const used = (_: unknown, at: number): boolean => results[at].requiresGrad;
      const seeds = (all.slice(own.length) as Tensor[]).filter(used);
      return grad(results.filter(used), variablesOf(values), seeds, true, true, true).filter((found) => found !== null);
    };
    return findMismatch(gradient, [...own, ...starts], options);
  });
}
