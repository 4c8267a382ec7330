// What every parser's target asks of margay: the reference's answer or a typed refusal, and no memory kept.
import assert from "node:assert/strict";
import * as m from "margay";
import { streamOf } from "../../quick/io/support.mjs";

export const budgetsOf = (cases) => ({ quick: { cases }, soak: { seconds: 30 }, full: { seconds: 600 } });
export const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
export const product = (sizes) => sizes.reduce((a, b) => a * b, 1);

export function shuffled(random, items) {
  const keyed = items.map((item) => [random.float(), item]);
  return keyed.sort((a, b) => a[0] - b[0]).map(([, item]) => item);
}

/** Every index of a shape, in row-major order. */
export const indicesOf = (shape) =>
  shape.reduce((all, size) => all.flatMap((index) => times(size, (at) => [...index, at])), [[]]);

/** A reference's answer for input that its format forbids. */
export const REFUSED = "refused";
/** For input on which the format is silent, or a reader may be lenient. Any answer or typed refusal will do. */
export const OPEN = "open";

/** Ends a reference's work with `REFUSED`, unless a condition holds. */
export function demand(condition) {
  if (!condition) throw REFUSED;
}

/** Runs a reference. */
export function answerOf(reference) {
  try {
    return reference();
  } catch (thrown) {
    if (thrown === REFUSED || thrown === OPEN) return thrown;
    throw thrown;
  }
}

/** A tensor as references give it. */
export const tensorText = (dtype, shape, bytes) => `${dtype} [${shape}] ${Buffer.from(bytes).toString("hex")}`;

/** Plain data with each tensor as its text. It disposes of the tensors. */
export function drained(value, texts = new Map()) {
  if (value instanceof m.Tensor) {
    if (!texts.has(value)) texts.set(value, tensorText(value.dtype, value.shape, value.toBytes()));
    value.dispose();
    return texts.get(value);
  }
  if (Array.isArray(value)) return value.map((item) => drained(item, texts));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, drained(item, texts)]));
}

/** What an action gives, or `REFUSED` if it throws an error of one of the classes. */
export async function outcomeOf(action, classes) {
  try {
    return await action();
  } catch (error) {
    if (!classes.some((Class) => error instanceof Class) || /internal error/.test(error.message)) throw error;
    assert.ok(error.message.length < 5000, "the message is too long");
    return REFUSED;
  }
}

/** Compares an outcome with a reference's answer, and tallies it. */
export function judge(outcome, answer, { count }) {
  count(answer === OPEN ? "unspecified" : answer === REFUSED ? "refused" : "compared");
  if (answer !== OPEN) assert.deepEqual(outcome, answer);
}

export const FILE_ERRORS = [m.FileError, m.DTypeError, m.OutOfMemoryError];

/** Loads a file from a buffer at any offset, and now and then as a stream and a Blob, which must agree. */
export async function loadEveryWay(random, file, { log }) {
  log(file.toString("base64"));
  const shift = random.below(8);
  const shifted = Buffer.concat([Buffer.alloc(shift, 255), file, Buffer.of(255)]).subarray(shift, -1);
  const outcome = await outcomeOf(() => drained(m.load(shifted)), FILE_ERRORS);
  if (random.chance(0.85)) return outcome;
  const isBlob = random.chance(0.2);
  const source = isBlob ? new Blob([file]) : streamOf(file, 1 + (file.length >>> 6) + random.below(400));
  const later = await outcomeOf(async () => drained(await m.loadFrom(source, { maxBytes: 2 ** 24 })), FILE_ERRORS);
  // A stream's length is unknown, so it may get further than bytes do, but never less far.
  if (isBlob || outcome !== REFUSED) assert.deepEqual(later, outcome);
  return outcome;
}

const MOST_LIVE_BYTES = 2 ** 20;
/** The wasm memory holds the parsers' own allocations too, and never shrinks. */
const MOST_WASM_BYTES = 2 ** 27;
let probe;

/** Checks that the cases so far have kept no memory, and that the library works. */
export function checkHealth() {
  probe ??= m.tensor(m.allocate("float32", 4096).fill(2));
  const { live, cached } = m.memory({ collect: false });
  assert.ok(live < MOST_LIVE_BYTES, `${live} bytes are live`);
  assert.ok(live + cached < MOST_WASM_BYTES, `the wasm memory has ${live + cached} bytes`);
  assert.equal(
    m.tidy(() => probe.mul(3).sum().item()),
    6 * 4096,
  );
}

/** A target's `run`, from its kinds of case and the share of each. */
export function mixOf(...kinds) {
  const choices = kinds.flatMap(([share, run]) => Array(Math.round(100 * share)).fill(run));
  return async (random, context) => {
    await random.pick(choices)(random, context);
    if (context.index % 2000 === 0) checkHealth();
  };
}

/** A target's `finish`. A run that refused everything, or nothing, has tested little. */
export function finish({ tally, cases }) {
  checkHealth();
  if (cases >= 100) assert.ok(tally.compared > cases / 10 && tally.refused > cases / 20, JSON.stringify(tally));
}
