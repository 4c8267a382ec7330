// Equations for `einsum`, whole and damaged, against a sum over every combination of the labels.
import * as m from "margay";
import * as checks from "./parsers/checks.mjs";
import { damagedText } from "./parsers/damage.mjs";

const { answerOf, demand, indicesOf, judge, outcomeOf, product, shuffled, times } = checks;

const WORDS = [..."abAZ,,.-> 1é\t\0K", "...", "...", "->", "..", "", "a".repeat(70)];

/** The tokens of one side or operand: letters, and at most one "...". */
function tokensOf(text) {
  const tokens = text.match(/\.\.\.|[^ ]/gs) ?? [];
  demand(
    tokens.every((token) => /^([A-Za-z]|\.\.\.)$/.test(token)) && tokens.indexOf("...") === tokens.lastIndexOf("..."),
  );
  return tokens;
}

function reference(equation, operands) {
  const arrow = equation.indexOf("->");
  const parts = (arrow < 0 ? equation : equation.slice(0, arrow)).split(",").map(tokensOf);
  demand(parts.length === operands.length);
  const expanded = (tokens, count) =>
    tokens.flatMap((token) => (token === "..." ? times(count, (at) => count - at) : token));
  const sizes = new Map();
  const inputs = operands.map(({ shape }, at) => {
    const labels = expanded(parts[at], shape.length - parts[at].length + 1);
    demand(labels.length === shape.length);
    for (const [dim, label] of labels.entries()) {
      demand(shape[dim] === shape[labels.indexOf(label)]);
      const known = sizes.get(label) ?? 1;
      demand(known === 1 || shape[dim] === 1 || shape[dim] === known);
      sizes.set(label, known === 1 ? shape[dim] : known);
    }
    return labels;
  });
  const letters = inputs.flat().filter((label) => typeof label === "string");
  const once = letters.filter((letter) => letters.filter((other) => other === letter).length === 1);
  const hidden = sizes.size - new Set(letters).size;
  const output = expanded(arrow < 0 ? ["...", ...once.sort()] : tokensOf(equation.slice(arrow + 2)), hidden);
  demand(new Set(output).size === output.length && output.every((label) => sizes.has(label)));

  const order = [...new Set([...output, ...sizes.keys()])];
  const shape = output.map((label) => sizes.get(label));
  const values = Array(product(shape)).fill(0);
  const places = [output, ...inputs].map((labels) => labels.map((label) => order.indexOf(label)));
  const offsetOf = (index, dims, lengths) =>
    dims.reduce((sum, dim, at) => sum * lengths[at] + (index[dim] % lengths[at]), 0);
  for (const index of indicesOf(order.map((label) => sizes.get(label)))) {
    const factors = operands.map((operand, at) => operand.values[offsetOf(index, places[at + 1], operand.shape)]);
    values[offsetOf(index, places[0], shape)] += product(factors);
  }
  return { shape, values };
}

function randomCall(random) {
  const { pick, chance, below } = random;
  const size = () => pick([1, 2, 2, 2, 3, 3, 3, chance(0.3) ? 0 : 2]);
  const letters = new Map(times(1 + below(5), () => [pick([..."abcijzAZ"]), size()]));
  const hidden = times(pick([0, 0, 1, 2]), size);
  const terms = times(pick([1, 2, 2, 2, 3, 3, 4, 6]), () => {
    const own = new Map([...letters].map(([letter, length]) => [letter, chance(0.1) ? 1 : length]));
    const tokens = times(below(4), () => pick([...letters.keys()]));
    if (chance(0.4)) tokens.splice(below(tokens.length + 1), 0, "...");
    const under = hidden.slice(below(hidden.length + 1)).map((length) => (chance(0.2) ? 1 : length));
    const shape = tokens
      .flatMap((token) => own.get(token) ?? under)
      .map((length) => (chance(0.005) ? length + 1 : length));
    return { tokens, shape, values: times(product(shape), () => below(5) - 2) };
  });
  const spell = (tokens) => tokens.map((token) => token + (chance(0.1) ? " " : "")).join("");
  const kept = [...new Set(["...", ...terms.flatMap(({ tokens }) => tokens)])].filter(() => chance(0.5));
  const equation = terms.map(({ tokens }) => spell(tokens)).join(pick([",", ", "]));
  return [chance(0.3) ? equation : equation + pick(["->", " -> "]) + spell(shuffled(random, kept)), terms];
}

/** A tensor of some values, whose dims lie in memory in any order. */
function strided(random, { shape, values }, dtype) {
  const order = shuffled(random, [...shape.keys()]);
  const moved = m.tensor(Float64Array.from(values), { shape, dtype }).permute(order).contiguous();
  return moved.permute(order.map((_, dim) => order.indexOf(dim)));
}

async function check(random, context) {
  const [whole, operands] = randomCall(random);
  const equation = random.chance(0.5) ? damagedText(random, whole, WORDS, [...whole]) : whole;
  // Every sum is a small whole number, so each of these holds it exactly.
  const dtype = random.pick(["float32", "float32", "float64", "int32", "int64"]);
  context.log(`${JSON.stringify(equation)} of ${dtype} ${JSON.stringify(operands.map(({ shape }) => shape))}`);
  const compute = () => {
    const tensors = operands.map((operand) => strided(random, operand, dtype));
    const result = random.chance(0.5) ? m.einsum(equation, tensors) : m.einsum(equation, ...tensors);
    return {
      shape: [...result.shape],
      values: result
        .reshape([-1])
        .val()
        .map((value) => value + 0),
    };
  };
  const outcome = await outcomeOf(() => m.tidy(compute), [m.ValueError, m.ShapeError]);
  judge(
    outcome,
    answerOf(() => reference(equation, operands)),
    context,
  );
}

export const budgets = checks.budgetsOf(800);
export const hangSeconds = 5;
export const run = checks.mixOf([1, check]);
export const { finish } = checks;
