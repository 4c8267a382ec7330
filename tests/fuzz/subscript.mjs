// Index strings for `at` and `set`, whole and damaged, against Python's rules on lists of positions.
import * as m from "margay";
import * as checks from "./parsers/checks.mjs";
import { damagedText, EDGES, randomShape } from "./parsers/damage.mjs";

const { answerOf, demand, indicesOf, judge, outcomeOf, product, shuffled, times } = checks;

const LARGE = [...EDGES.slice(10).map(String), "9".repeat(400)];
const WORDS = [
  ..."0123::,,-+ .xé٣\n\0",
  "...",
  "None",
  "null",
  "1e1",
  "0x1",
  "1.0",
  "1_0",
  "NaN",
  "True",
  "",
  ...LARGE,
];

/** One index: "...", null, a BigInt, or the three bounds of a range. */
function readIndex(text) {
  const bounds = text.split(":").map((part) => {
    const word = part.trim();
    if (/^[+-]?[0-9]+$/.test(word)) return BigInt(word);
    if (word === "..." && !text.includes(":")) return word;
    demand(word === "None" || word === "null" || (word === "" && text.includes(":")));
    return null;
  });
  demand(bounds.length <= 3);
  return bounds.length === 1 ? bounds[0] : bounds;
}

/** The result's shape, and the row-major position in the input of each of its elements. */
function reference(shape, texts) {
  const indices = texts.flatMap((text) => text.replace(/,\s*$/, "").split(",").map(readIndex));
  const taken = indices.filter((index) => index !== null && index !== "...").length;
  demand(taken <= shape.length && indices.filter((index) => index === "...").length <= 1);
  const whole = times(shape.length - taken, () => []);
  const all = indices.includes("...")
    ? indices.flatMap((index) => (index === "..." ? whole : [index]))
    : [...indices, ...whole];
  const axes = [];
  let [dim, offset] = [0, 0];
  for (const index of all) {
    if (index === null) {
      axes.push([0]);
      continue;
    }
    const [size, stride] = [BigInt(shape[dim]), product(shape.slice(++dim))];
    const fromStart = (bound) => (bound < 0n ? bound + size : bound);
    if (typeof index === "bigint") {
      demand(index >= -size && index < size);
      offset += Number(fromStart(index)) * stride;
      continue;
    }
    const [start, end, step = 1n] = index.map((bound) => bound ?? undefined);
    demand(step !== 0n);
    // All the positions in the step's direction, then those between the bounds, then every so many of them.
    const sign = step > 0n ? 1n : -1n;
    const axis = times(Number(size), (at) => (step > 0n ? BigInt(at) : size - 1n - BigInt(at)))
      .filter((at) => start === undefined || sign * at >= sign * fromStart(start))
      .filter((at) => end === undefined || sign * at < sign * fromStart(end))
      .filter((_, count) => BigInt(count) % step === 0n)
      .map((at) => Number(at) * stride);
    axes.push(axis);
  }
  const sizes = axes.map(({ length }) => length);
  return {
    shape: sizes,
    positions: indicesOf(sizes).map((index) => index.reduce((sum, at, axis) => sum + axes[axis][at], offset)),
  };
}

function randomTexts(random, shape) {
  const { pick, chance, below } = random;
  const spaced = (text) => pick(["", "", "", " "]) + text + pick(["", "", "", " "]);
  const number = (value) => (value >= 0 && chance(0.05) ? `+${value}` : value);
  const bound = () =>
    chance(0.3) ? pick(["", "", "None"]) : chance(0.1) ? pick(["", "-"]) + pick(LARGE) : number(below(13) - 6);
  const step = () => (chance(0.1) ? bound() : pick([1, 2, 3, -1, -2]));
  const items = shape.map((size) =>
    chance(0.35) && size > 0
      ? number(below(2 * size) - size)
      : [bound(), bound(), step()]
          .slice(0, 2 + below(2))
          .map(spaced)
          .join(":"),
  );
  if (chance(0.4)) items.splice(below(items.length + 1), below(3), "...");
  else items.length = below(items.length + 1);
  for (let left = pick([0, 0, 1, 2]); left > 0; left--)
    items.splice(below(items.length + 1), 0, pick(["None", "null"]));
  const cut = pick([0, below(items.length + 1)]);
  const groups = [items.slice(0, cut), items.slice(cut)].filter(({ length }) => length > 0);
  return groups.map((group) => group.map(spaced).join(",") + (chance(0.05) ? "," : ""));
}

async function check(random, context) {
  const shape = randomShape(random);
  const texts = randomTexts(random, shape).map((text) =>
    random.chance(0.4) ? damagedText(random, text, WORDS) : text,
  );
  const [dtype, order] = [random.pick(["float32", "int16", "int64"]), shuffled(random, [...shape.keys()])];
  context.log(`${JSON.stringify(texts)} on ${dtype} [${shape}]`);
  const answer = answerOf(() => reference(shape, texts));
  /** Each element is its own position, whatever the order of the dims in memory. */
  const input = () => {
    const moved = m.arange(product(shape)).cast(dtype).view(shape).permute(order).contiguous();
    return moved.permute(order.map((_, dim) => order.indexOf(dim)));
  };
  const read = () => {
    const view = input().at(...texts);
    return { shape: [...view.shape], positions: view.reshape([-1]).val() };
  };
  const write = () => input().set(texts, -1).reshape([-1]).val();
  const [seen, written] = await Promise.all(
    [read, write].map((use) => outcomeOf(() => m.tidy(use), [m.ValueError, m.IndexError])),
  );
  judge(seen, answer, context);
  const marked = () => times(product(shape), (at) => (answer.positions.includes(at) ? -1 : at));
  judge(written, answer === checks.REFUSED ? answer : marked(), context);
}

export const budgets = checks.budgetsOf(1000);
export const hangSeconds = 5;
export const run = checks.mixOf([1, check]);
export const { finish } = checks;
