// Random streams. A stream is a seed and a count of draws, and each draw is a pure function of those two numbers.

import { ValueError } from "../errors.js";
import { entropy } from "../generated/margay.js";
import { undoLog } from "../runtime/deferral.js";
import type { Scalar } from "../types.js";

/** A place in a random stream. */
export interface RandomState {
  readonly seed: bigint;
  readonly draws: number;
}

/** The part of `Generator` that ops need, so that a bundle with no generator leaves the rest out. */
export class Stream {
  /** @internal It is missing while the default stream has no seed yet. */
  _state: RandomState | undefined = undefined;
}

const defaultStream = /* @__PURE__ */ new Stream();
/** The stream that draws come from. */
let current = defaultStream;
/** Where the seed comes from if the user gives none, and the seed that came from there. */
let defaultSeed = (): bigint => entropy();
let unchosen: bigint | undefined;

/** A place in each of several streams. */
export type Places = Map<Stream, RandomState>;
/** One for each call of `notingStarts` in progress. */
const starts: Places[] = [];

/** Where a stream is. */
export function randomState(stream = current): RandomState {
  if (stream._state === undefined) {
    unchosen = defaultSeed();
    stream._state = { seed: unchosen, draws: 0 };
  }
  return stream._state;
}

/** Moves a stream. Inside `jit` it moves back if an earlier op fails. */
export function setRandomState(state: RandomState, stream = current): void {
  for (const places of starts) if (!places.has(stream)) places.set(stream, randomState(stream));
  const before = stream._state;
  undoLog()?.onFailure(() => {
    stream._state = before;
  });
  stream._state = state;
}

/** Runs `body` with its draws coming from a user's generator, if there is one. */
export function withGenerator<T>(generator: Stream | undefined, body: () => T): T {
  const outer = current;
  current = generator ?? outer;
  try {
    return body();
  } finally {
    current = outer;
  }
}

/** Gives the body of an op that is tagged `@random` one more parameter, its generator, at position `at`. */
export const takingGenerator =
  (body: (...values: never[]) => unknown, at: number) =>
  (...values: never[]): unknown =>
    withGenerator(values[at], () => body(...values));

/** Runs `body`, and adds to `places` where each stream that it moves was before. */
export function notingStarts<T>(places: Places, body: () => T): T {
  starts.push(places);
  try {
    return body();
  } finally {
    starts.pop();
  }
}

/** Moves several streams, and gives the places that they left. */
export function moveStreams(places: Places): Places {
  const left: Places = new Map();
  notingStarts(left, () => {
    for (const [stream, state] of places) setRandomState(state, stream);
  });
  return left;
}

/** The start of a seed's stream. */
export function stateOfSeed(value: Scalar): RandomState {
  if (typeof value === "number" && !Number.isInteger(value))
    throw new ValueError(`the seed must be a whole number, not ${value}`);
  return { seed: BigInt.asUintN(64, BigInt(value)), draws: 0 };
}

/**
 * Starts the default random stream again from a seed, so that a run can be repeated.
 *
 * @op
 */
export function manualSeed(value: Scalar): void {
  setRandomState(stateOfSeed(value));
}

/**
 * Starts the default random stream again from an unpredictable seed, and gives that seed.
 *
 * @op
 */
export function seed(): bigint {
  manualSeed(entropy());
  return initialSeed();
}

/**
 * The seed of the default random stream.
 *
 * @op
 */
export function initialSeed(): bigint {
  return randomState().seed;
}

/** Unless the user has given a seed, starts the default stream again from one that `source` gives at the next draw. */
export function takeDefaultSeedFrom(source: () => bigint): void {
  defaultSeed = source;
  if (defaultStream._state?.seed === unchosen) defaultStream._state = undefined;
}

/**
 * Runs `body` with a stream that follows from the present one and from `index`. However many draws it makes count as
 * one, so ranks that pass different indices stay in step.
 */
export function withSideStream<T>(index: number, body: () => T): T {
  const outer = randomState();
  const offset = ((BigInt(outer.draws) << 24n) + BigInt(index + 1)) * 0xd1342543de82ef95n;
  setRandomState({ seed: BigInt.asUintN(64, outer.seed + offset), draws: 0 });
  try {
    return body();
  } finally {
    setRandomState({ seed: outer.seed, draws: outer.draws + Math.min(randomState().draws, 1) });
  }
}
