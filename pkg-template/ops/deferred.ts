// The main entry declares the ops of `linalg`, `fft` and `special`, but their code is in the entry `margay/linalg`.
import { MargayError } from "../errors.js";
import { loadLinalg } from "../runtime/host.js";

type Bodies = Readonly<Record<string, (...values: never[]) => unknown>>;

let bodies: Bodies | undefined;

export function provide(all: Bodies): void {
  bodies = all;
}

/** A function that loads `margay/linalg` if it can, and then calls the op of this name. */
export const deferred =
  (name: string) =>
  (...values: unknown[]): unknown => {
    if (bodies === undefined) loadLinalg();
    if (bodies === undefined)
      throw new MargayError('in a browser this op is a separate download: add import "margay/linalg"');
    return bodies[name](...(values as never[]));
  };

/** A matrix that is singular or not positive-definite, or an iteration that does not converge. */
export class LinAlgError extends MargayError {
  override name = "LinAlgError";
}
