// The collectives as primitives, so that they are differentiated, traced and profiled as other ops are.
import { call } from "../autograd/call.js";
import { each, wrt } from "../autograd/derivative.js";
import { DTypeError, showShape } from "../errors.js";
import * as P from "../generated/primitives.js";
import { cast } from "../ops/convert.js";
import { takeDefaultSeedFrom } from "../ops/stream.js";
import { movedim } from "../ops/views.js";
import { cpu } from "../runtime/dispatch.js";
import { type Primitive, scripted } from "../runtime/primitive.js";
import { scoped } from "../runtime/scope.js";
import { checkedLayout } from "../tensor/input.js";
import type { Tensor } from "../tensor/tensor.js";
import type { BatchingRule } from "../transforms/call.js";
import { isRank, openTransport } from "./host.js";
import {
  DistributedError,
  decodeCall,
  ENDED,
  encodeCall,
  isSameCall,
  SUMMED,
  type Team,
  type Transport,
  wordOf,
} from "./transport.js";

let opened: Transport | undefined;
/** Why the job cannot go on. After one failure the ranks are out of step for good. */
let failure: string | undefined;

export function transport(): Transport {
  opened ??= openTransport();
  return opened;
}

if (isRank) takeDefaultSeedFrom(() => transport().seed);

export const SAME_DRAWS = "ranks draw the same random numbers only if they have one seed and make the same draws";

/** A hash of the ordinary operands that sharded ops have taken since the last collective. */
let shared = 0;

export function noteShared(hash: number): void {
  shared = (Math.imul(shared, 0x9e3779b1) + hash) >>> 0;
}

function requireAgreement(calls: readonly Uint8Array[], own: Uint8Array, text: string): void {
  const rank = calls.findIndex((other) => !isSameCall(other, own));
  if (rank >= 0) {
    const other = decodeCall(calls[rank]);
    if (other === ENDED) throw new DistributedError(`rank ${rank} has ended`);
    const theirs = other === text ? "it with other arguments, or on another mesh" : other;
    throw new DistributedError(`rank ${transport().rank} called ${text}, but rank ${rank} called ${theirs}`);
  }
  const odd = calls.findIndex((other) => wordOf(other, 0) !== wordOf(calls[0], 0));
  if (odd < 0) return;
  throw new DistributedError(
    `ranks 0 and ${odd} used different ordinary tensors or numbers in ops on sharded ones, here or since the last collective; these must be the same on every rank, and ${SAME_DRAWS}`,
  );
}

/**
 * Checks that every rank makes this call, and then runs `body`. `text` describes it, and `detail` must agree too. Each
 * rank may send two 32-bit `words`, which `body` can read before it sends anything else.
 */
export function together(
  text: string,
  detail: string,
  body?: (transport: Transport, wordFrom: (rank: number, at: number) => number) => void,
  words: readonly number[] = [],
): void {
  if (failure !== undefined) throw new DistributedError(`the job has failed: ${failure}`);
  try {
    const own = encodeCall(text, detail, [shared, ...words]);
    const calls = transport().meet(own);
    shared = 0;
    requireAgreement(calls, own, text);
    body?.(transport(), (rank, at) => wordOf(calls[rank], at + 1));
  } catch (error) {
    failure = (error as Error).message;
    opened?.abandon(failure);
    throw error;
  }
}

/** `text` is the call as errors describe it. */
type Attributes = readonly [team: Team, text: string, root: number];

const dense = (input: Tensor): Tensor =>
  input._layout.contiguous && input._offset === 0 ? input : cpu.execute(P.table.cast, [input], [input.dtype]);

function filled(result: Tensor, input: Tensor): Tensor {
  cpu.executeInPlace(P.table.assign, [result, input], []);
  return result;
}

function collective(
  name: string,
  shapeOf: (shape: readonly number[], members: number) => readonly number[],
  send: (transport: Transport, input: Tensor, result: Tensor, attributes: Attributes) => void,
  batch?: BatchingRule,
): Primitive<Attributes> {
  return scripted<Attributes>(name, {
    batch,
    plan(inputs, [team]) {
      const { info, shape } = (inputs[0] as Tensor)._layout;
      return [checkedLayout(info, shapeOf(shape, team.members.length))];
    },
    run(inputs, [result], attributes) {
      const [input, [team, text, root]] = [inputs[0] as Tensor, attributes];
      together(text, [name, input.dtype, input.shape, team.division, root].join(" "), (carrier) => {
        if (result.numel > 0) scoped(() => send(carrier, input, result, attributes));
      });
    },
  });
}

const SUM = collective(
  "allReduce",
  (shape) => shape,
  (carrier, input, result, [team]) => carrier.allReduce(team, filled(result, input)),
);
// Under `vmap` the members' dim has to stay first.
const swapped = (input: Tensor): Tensor => P.transpose(input, 0, 1);
const STACK: Primitive<Attributes> = collective(
  "allGather",
  (shape, members) => [members, ...shape],
  (carrier, input, result, [team]) => carrier.allGather(team, dense(input), result),
  ({ inputs, attributes }) => swapped(call(STACK, inputs, attributes as Attributes)),
);
const SCATTER: Primitive<Attributes> = collective(
  "reduceScatter",
  (shape) => shape.slice(1),
  (carrier, input, result, [team]) => carrier.reduceScatter(team, dense(input), result),
  ({ inputs, attributes }) => call(SCATTER, inputs.map(swapped), attributes as Attributes),
);
const COPY = collective(
  "broadcast",
  (shape) => shape,
  (carrier, input, result, [team, , root]) =>
    carrier.broadcast(team, team.index === root ? filled(result, input) : result, root),
);

/** A call as errors describe it. */
export const described = (name: string, { dtype, shape }: Tensor): string => `${name} of ${dtype} ${showShape(shape)}`;

/** Runs a summing collective in a dtype that transports add, and casts the sum back. */
function summing(op: Primitive<Attributes>, input: Tensor, team: Team, text: string): Tensor {
  const { name, kind, blockSize } = input._layout.info;
  if (kind === "bool" || blockSize > 1)
    throw new DTypeError(`cannot add ${name} tensors across ranks; cast them first`);
  const wide = SUMMED.includes(name) ? name : kind === "float" ? "float32" : "int64";
  return cast(call(op, [cast(input, wide)], [team, text, 0]), name);
}

/** The sum of the members' tensors. */
export const sumAcross = (input: Tensor, team: Team, text: string): Tensor => summing(SUM, input, team, text);

/** This member's row of that sum, whose dim 0 has a row for each. */
export const scatterSum = (input: Tensor, team: Team, text: string): Tensor => summing(SCATTER, input, team, text);

/** The members' tensors along a new dim 0. */
function stackAcross(input: Tensor, team: Team, text: string): Tensor {
  // Packed elements may end in the middle of a byte.
  const { bits, isFloat } = input._layout.info;
  const whole = (input.numel * bits) % 8 === 0 ? input : cast(input, isFloat ? "float32" : "int8");
  return cast(call(STACK, [whole], [team, text, 0]), input.dtype);
}

/** The members' tensors joined along a dim. */
export function catAcross(input: Tensor, team: Team, text: string, dim: number): Tensor {
  const shape = input.shape.with(dim, input.shape[dim] * team.members.length);
  return P.reshape(movedim(stackAcross(input, team, text), 0, dim), shape);
}

export type Combination = "sum" | "prod" | "amax" | "amin";

/** The members' tensors combined. All but sums are combined by margay's kernels, as MPI's own may drop a NaN. */
export function combineAcross(how: Combination, input: Tensor, team: Team, text: string): Tensor {
  if (how === "sum") return sumAcross(input, team, text);
  const stacked = stackAcross(input, team, text);
  return how === "prod"
    ? P.prod(stacked, [0], false, input.dtype)
    : (how === "amax" ? P.amax : P.amin)(stacked, [0], false);
}

/** The tensor of the member at `root`. */
export const copyAcross = (input: Tensor, team: Team, text: string, root: number): Tensor =>
  call(COPY, [input], [team, text, root]);

// Each rank's backward pass gives its own loss's share, so these are the gradients of the sum of all the ranks' losses.
const adjoint = (formula: (g: Tensor, team: Team, text: string, root: number) => Tensor) =>
  each<Attributes>(
    wrt("", (g, { attributes: [team, text, root] }) => formula(g, team, `the gradient of ${text}`, root)),
  );

SUM.derivative = adjoint(sumAcross);
STACK.derivative = adjoint(scatterSum);
SCATTER.derivative = adjoint(stackAcross);
COPY.derivative = adjoint((g, team, text, root) => P.where(team.index === root, sumAcross(g, team, text), 0));
