// Collectives on tensors that each rank has for itself.
import { viewAsComplex, viewAsReal } from "../complex/ops.js";
import { blame, DTypeError, IndexError, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { cast, contiguous } from "../ops/convert.js";
import { isInexact, spliced, workingDType, wrapDim } from "../ops/dims.js";
import { movedim } from "../ops/views.js";
import { scoped } from "../runtime/scope.js";
import { isComplexTensor } from "../tensor/complex.js";
import { requireTensor, type Tensor } from "../tensor/tensor.js";
import {
  catAcross,
  combineAcross,
  copyAcross,
  described,
  scatterSum,
  sumAcross,
  together,
  transport,
} from "./collectives.js";
import { isSharded } from "./storage.js";
import type { Team } from "./transport.js";

/** How the ranks' elements are combined. */
export type ReduceOp = "sum" | "mean" | "prod" | "max" | "min";

/** @internal Runs a public function's body in a scope, with its name on errors. */
export function published<T>(name: string, body: () => T): T {
  try {
    return scoped(body);
  } catch (error) {
    throw blame(error, name);
  }
}

function requireChoice(op: unknown, choices: readonly string[]): void {
  if (!choices.includes(op as string))
    throw new ValueError(`op must be one of ${choices.join(", ")}, not ${showValue(op)}`);
}

function dimOf({ shape }: Tensor, dim: number): number {
  if (!Number.isInteger(dim)) throw new ValueError(`dim must be a whole number, not ${showValue(dim)}`);
  return wrapDim(dim, shape.length);
}

/** Applies a linear map to a tensor, or to a complex one's pairs. */
const onParts = (input: Tensor, linear: (real: Tensor) => Tensor): Tensor =>
  isComplexTensor(input) ? viewAsComplex(linear(viewAsReal(input))) : linear(input);

/**
 * Ranks that exchange tensors. Every rank of the job must make the same calls in the same order, with the same shapes
 * and dtypes; anything else fails the job with a `DistributedError`. Each call blocks, and gives a new tensor.
 */
export class Group {
  readonly #team: Team;

  /** @internal */
  constructor(team: Team) {
    this.#team = team;
  }

  /** @internal */
  get _team(): Team {
    return this.#team;
  }

  /** This rank's place in the group, from 0. */
  get rank(): number {
    return this.#team.index;
  }

  /** The number of ranks. */
  get size(): number {
    return this.#team.members.length;
  }

  /** What joins the ranks: `"none"` in a script that neither `launch` nor `mpirun` started. */
  get transport(): "workers" | "mpi" | "none" {
    return transport().name;
  }

  #run(name: string, input: Tensor, body: () => Tensor): Tensor {
    return published(name, () => {
      requireTensor(input);
      if (isSharded(input))
        throw new ValueError("a sharded tensor is one value across the ranks; pass its localPart, or use shard");
      return body();
    });
  }

  /** A sum, or with `"mean"` one that is divided before it is rounded to the dtype. */
  #total(input: Tensor, op: ReduceOp, add: (real: Tensor) => Tensor): Tensor {
    if (op === "sum") return onParts(input, add);
    if (!isInexact(input)) throw new DTypeError(`a mean needs a floating-point tensor, not ${input.dtype}`);
    return onParts(input, (real) => cast(P.div(add(cast(real, workingDType(real))), this.size), real.dtype));
  }

  /** The ranks' tensors, combined element by element. Every rank gets the same bits. */
  allReduce(input: Tensor, op: ReduceOp = "sum"): Tensor {
    return this.#run("allReduce", input, () => {
      requireChoice(op, ["sum", "mean", "prod", "max", "min"]);
      const text = described(`allReduce (${op})`, input);
      if (op === "sum" || op === "mean") return this.#total(input, op, (real) => sumAcross(real, this.#team, text));
      if (isComplexTensor(input)) throw new DTypeError(`${input.dtype} takes only sum and mean`);
      return combineAcross(op === "prod" ? op : `a${op}`, input, this.#team, text);
    });
  }

  /** The ranks' tensors, joined in order along `dim`. Those with no dims make a vector. */
  allGather(input: Tensor, dim = 0): Tensor {
    return this.#run("allGather", input, () => {
      const part = input.ndim === 0 ? P.unsqueeze(input, 0) : input;
      const along = dimOf(part, dim);
      const text = described(`allGather (dim ${along})`, input);
      return contiguous(onParts(part, (real) => catAcross(real, this.#team, text, along)));
    });
  }

  /** This rank's equal part, along `dim`, of the sum or mean of the ranks' tensors. */
  reduceScatter(input: Tensor, op: "sum" | "mean" = "sum", dim = 0): Tensor {
    return this.#run("reduceScatter", input, () => {
      requireChoice(op, ["sum", "mean"]);
      const along = dimOf(input, dim);
      const share = (input.shape[along] ?? Number.NaN) / this.size;
      if (!Number.isInteger(share))
        throw new ShapeError(`dim ${dim} of ${showShape(input.shape)} does not divide among ${this.size} ranks`);
      const text = described(`reduceScatter (${op}, dim ${along})`, input);
      return this.#total(input, op, (real) => {
        const parts = P.reshape(real, spliced(real.shape, along, along + 1, [this.size, share]));
        return scatterSum(movedim(parts, along, 0), this.#team, text);
      });
    });
  }

  /** The tensor of rank `root`. The others pass one of the same shape and dtype, whose elements do not matter. */
  broadcast(input: Tensor, root = 0): Tensor {
    return this.#run("broadcast", input, () => {
      if (!Number.isInteger(root) || root < 0 || root >= this.size)
        throw new IndexError(`root must be a rank from 0 to ${this.size - 1}, not ${showValue(root)}`);
      const text = described(`broadcast (root ${root})`, input);
      return onParts(input, (real) => copyAcross(real, this.#team, text, root));
    });
  }

  /** Returns once every rank of the job has called it. */
  barrier(): void {
    published("barrier", () => together("barrier", ""));
  }
}

let everyone: Group | undefined;

/** All the ranks of the job. The first call joins them: over workers under `launch`, or over MPI under `mpirun`. */
export function world(): Group {
  everyone ??= published("world", () => {
    const { rank, size } = transport();
    return new Group({ division: "", members: Array.from({ length: size }, (_, at) => at), index: rank });
  });
  return everyone;
}
