// Runs a random program on margay, in Node or in a page, and compares it with the reference and with other runs.
import * as m from "margay";
import { contentsOf, expectedOf, interpret, listingOf } from "./programs.mjs";

const FUNCTIONS = {
  grad(outputs, leaves, seeds) {
    const flows = (_, at) => outputs[at].requiresGrad;
    const options = { gradOutputs: seeds.filter(flows), allowUnused: true };
    const grads = outputs.some(flows) ? m.autograd.grad(outputs.filter(flows), leaves, options) : [];
    return leaves.map((leaf, at) => grads[at] ?? m.zerosLike(leaf));
  },
};

export function callMargay(name, [first, ...rest]) {
  if (name in FUNCTIONS) return FUNCTIONS[name](first, ...rest);
  if (first instanceof m.Tensor && name in first) return first[name](...rest);
  return (m[name] ?? m.nn.functional[name])(first, ...rest);
}

/** A tensor's dtype, shape and elements. */
async function read(tensor) {
  const isHalf = tensor.dtype === "float16" || tensor.dtype === "bfloat16";
  const elements = await (isHalf ? tensor.detach().cast("float32") : tensor).data();
  return { kind: `${tensor.dtype} [${tensor.shape}]`, elements };
}

/** Runs `fn` on a round's inputs. Gives the values that it returns by their names, and the whole storage of each input. */
async function outcomeOf(program, round, fn) {
  const wholes = new Map();
  const given = program.inputs.map((input) => {
    const { offset, values } = contentsOf(input, round);
    const whole = m.tensor(Float64Array.from(values), { dtype: input.dtype });
    wholes.set(`the storage of %${input.id}`, whole);
    return m.asStrided(whole, input.shape, input.strides, offset);
  });
  m.manualSeed(round);
  const named = [...fn(given).map(([id, tensor]) => [`%${id}`, tensor]), ...wholes];
  return new Map(await Promise.all(named.map(async ([name, tensor]) => [name, await read(tensor)])));
}

/** One round, op by op, with every value. */
const runEagerly = (program, round, call = callMargay) =>
  outcomeOf(program, round, (given) => [...interpret(program, given, call).entries()]);

/** Some rounds under `jit`, with only the program's results, so that the rest can be fused away. */
async function runJitted(program, rounds) {
  const outcomes = [];
  const jitted = m.jit((given) => {
    const values = interpret(program, given, callMargay);
    return program.results.map((id) => values[id].detach());
  });
  const numbered = (given) => jitted(given).map((tensor, at) => [program.results[at], tensor]);
  for (const round of rounds) outcomes.push(await outcomeOf(program, round, numbered));
  jitted.clear();
  // The rounds differ in their offsets, which a GPU program learns of in a second trace.
  if (jitted.traces > (m.info().device === "cpu" ? 1 : 2)) throw new Error(`it was traced ${jitted.traces} times`);
  return outcomes;
}

/** What the reference asks of a round, under the names that an outcome has. */
function referenceOf(program, round) {
  const values = expectedOf(program, round);
  const wholes = program.inputs.map(({ id }) => {
    const { storage, dtype } = values[id];
    return [`the storage of %${id}`, { kind: `${dtype} [${storage.length}]`, cells: storage }];
  });
  return new Map([
    ...values.map((x, id) => [`%${id}`, { kind: `${x.dtype} [${x.shape}]`, cells: x.cells() }]),
    ...wholes,
  ]);
}

/** Counts of the elements compared, and of those that the reference pinned down to a hundredth. */
export const tally = { compared: 0, tight: 0 };

export function assertWithin(outcome, reference, way) {
  for (const [name, { kind, elements }] of outcome) {
    const { kind: wanted, cells } = reference.get(name);
    if (kind !== wanted) throw new Error(`${way}, ${name} is ${kind}, but the reference has ${wanted}`);
    for (const [at, { value, radius }] of cells.entries()) {
      const got = Number(elements[at]);
      tally.compared++;
      if (radius === 0 || radius < 0.01 * (1 + Math.abs(value))) tally.tight++;
      if (radius === Infinity || Object.is(got, value) || Math.abs(got - value) <= radius) continue;
      throw new Error(
        `${way}, element ${at} of ${name} (${kind}) is ${got}, but the reference has ${value} ± ${radius}`,
      );
    }
  }
}

/** Asserts that an outcome has the very values that another has. */
export function assertSame(outcome, other, way) {
  for (const [name, { kind, elements }] of outcome) {
    const wanted = other.get(name).elements;
    const at = elements.findIndex((got, at) => got !== wanted[at] && !Object.is(got, wanted[at]));
    if (at >= 0) throw new Error(`${way}, element ${at} of ${name} (${kind}) is ${elements[at]}, not ${wanted[at]}`);
  }
}

/** Runs `check`, and adds the program's text to an error. */
export async function showing(program, check) {
  try {
    await check(program);
  } catch (cause) {
    const message = `seed ${program.seed} ${JSON.stringify(program.options)}: ${cause.message}\n${listingOf(program)}`;
    throw new Error(message, { cause });
  }
}

/** The second round op by op, and as `jit` replays it after tracing the first. */
export async function outcomesOf(program, call) {
  const eager = await runEagerly(program, 1, call);
  return { eager, replayed: (await runJitted(program, [0, 1]))[1] };
}

/** Compares a program's outcomes here with the reference, and gives both. */
export async function checkProgram(program, call) {
  const [reference, outcomes] = [referenceOf(program, 1), await outcomesOf(program, call)];
  for (const [way, outcome] of Object.entries(outcomes)) assertWithin(outcome, reference, way);
  return { reference, outcomes };
}
