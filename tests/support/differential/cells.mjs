// The reference's numbers. A cell is one element: a value in double precision, and a radius within which any right
// implementation must land, whatever its order of rounding. A radius of 0 asks for that very value, and an infinite one
// means that nothing can be said, as after dividing by what may be zero. Each cell also knows how to hand a gradient to
// the cells that it came from, so views and writes need no rules of their own.

function floatFormat(bits, least, most) {
  const eps = 2 ** -bits;
  const [work, tiny] = bits > 23 ? [eps, 2 ** least] : [2 ** -23, Math.max(2 ** -126, 2 ** least * eps)];
  const format = { isFloat: true, bits, least, eps, work, tiny, max: (2 - eps) * 2 ** most };
  // Inside a composite, an implementation may keep more range and more bits than its result has.
  const inner = { ...format, isInner: true, max: bits > 23 ? format.max : 2 ** 127 };
  inner.inner = inner;
  return { ...format, inner };
}

function integerFormat(min, max) {
  const format = { isFloat: false, min, max };
  format.inner = format;
  return format;
}

export const FORMATS = {
  bool: integerFormat(0, 1),
  uint8: integerFormat(0, 255),
  int8: integerFormat(-128, 127),
  int16: integerFormat(-32768, 32767),
  int32: integerFormat(-(2 ** 31), 2 ** 31 - 1),
  int64: integerFormat(-Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER),
  float16: floatFormat(10, -14, 15),
  bfloat16: floatFormat(7, -126, 127),
  float32: floatFormat(23, -126, 127),
  float64: floatFormat(52, -1022, 1023),
};

export const roundToEven = (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));

/** The nearest value of a float format. */
export function rounded(value, { bits, least, max }) {
  if (bits >= 23) return bits === 23 ? Math.fround(value) : value;
  if (value === 0 || !Number.isFinite(value)) return value;
  const step = 2 ** (Math.max(Math.floor(Math.log2(Math.abs(value))), least) - bits);
  const nearest = roundToEven(value / step) * step;
  return Math.abs(nearest) > max ? nearest * Infinity : nearest;
}

/** The cells that have a way back, oldest first; `null` unless gradients are wanted. */
let tape = null;

export class Cell {
  grad = null;

  /** `back(pass)` calls `pass(parent, slope, slopeRadius)` for each parent. */
  constructor(value, radius, format, back = null) {
    this.value = value;
    this.radius = radius;
    this.format = format;
    this.back = tape !== null && format.isFloat ? back : null;
    if (this.back !== null) tape.push(this);
  }
}

export const exact = (value, format = FORMATS.float64) => new Cell(value, 0, format);
export const isSure = ({ value, radius }) => Number.isFinite(value) && radius < Infinity;

/** Stores a result in a format. Integers wrap. */
export function settle(value, radius, format, back) {
  if (!format.isFloat) {
    const isKnown = radius === 0 && Number.isSafeInteger(value);
    if (!isKnown) return new Cell(0, Infinity, format);
    if (format === FORMATS.bool) return exact(Number(value !== 0), format);
    const { min, max } = format;
    const range = max - min + 1;
    return exact(value >= min && value <= max ? value : min + (((value % range) - min + range) % range), format);
  }
  if (!(radius < Infinity)) return new Cell(value, Infinity, format, back);
  if (!Number.isFinite(value)) return new Cell(value, 0, format, back);
  const size = Math.abs(value);
  if (radius === 0 && Math.fround(value) === value && (size === 0 || size >= 2 ** -126)) {
    const stored = rounded(value, format);
    if (stored === value || !format.isInner) return new Cell(stored, 0, format, back);
  }
  const wider = radius + format.eps * size + format.tiny;
  if (size + wider <= format.max) return new Cell(value, wider, format, back);
  if (format.isInner || size - wider <= format.max) return new Cell(value, Infinity, format, back);
  return new Cell(value * Infinity, 0, format, back);
}

export function cast(cell, format) {
  const { value, radius } = cell;
  if (cell.format === format) return cell;
  if (format.isFloat) return settle(value, radius, format, (pass) => pass(cell, 1, 0));
  if (format === FORMATS.bool)
    return settle(Number(value !== 0), radius > 0 && !(Math.abs(value) > radius) ? 1 : 0, format);
  if (!cell.format.isFloat) return settle(value, radius, format);
  const [low, high] = [value - radius, value + radius].map(Math.trunc);
  return settle(low + 0, low === high && low >= format.min && low <= format.max ? 0 : 1, format);
}

/** An operand in its op's format. One that the format cannot hold may or may not be rounded on the way. */
export function promoted(cell, format) {
  if (cell.format === format) return cell;
  const result = cast(cell, format.inner);
  const fits = format.isFloat ? !(Math.abs(cell.value) > format.max && isSure(cell)) : result.value === cell.value;
  if (!fits) result.radius = Infinity;
  return result;
}

/** Where a function is tried: the ends of a cell's range, and zero, whose sign is never relied on. */
function probes({ value, radius }) {
  const ends = radius === 0 ? [value] : [value - radius, value + radius];
  if (Math.abs(value) <= radius) ends.push(0, -0);
  return ends;
}

/** How far `f` can be from `middle` over two cells' ranges. */
function reach(f, middle, a, b) {
  if (a.radius + b.radius === Infinity) return Infinity;
  if (a.radius + b.radius === 0 && a.value !== 0 && b.value !== 0) return 0;
  let most = 0;
  const ys = probes(b);
  for (const x of probes(a)) {
    for (const y of ys) {
      const value = f(x, y);
      if (!Object.is(value, middle)) most = Math.max(most, Math.abs(value - middle));
    }
  }
  return Number.isNaN(most) ? Infinity : most;
}

const ONE = exact(1);

/**
 * A formula of one or two cells: `{ f, slopes, ulps, floor }`. It may be `ulps` off, in units of the last place of the
 * result plus `floor(x)`; a formula without `ulps` is exact, and monotonic between its jumps.
 */
export function apply({ f, slopes, ulps = 0, floor }, format, a, b = ONE) {
  const value = f(a.value, b.value);
  // A curve that turns could hide between the ends of a wide range.
  const isBlurred = ulps > 0 && b === ONE && a.radius > 0.1;
  const slack = (result, eps) => ulps * (eps * (Math.abs(result) + (floor?.(a.value) ?? 0)) + format.tiny);
  const own = ulps > 0 && Number.isFinite(value) ? slack(value, format.work) : 0;
  const back = (pass) => {
    for (const [at, slope] of slopes.entries()) {
      const middle = isBlurred || !isSure(a) || !isSure(b) ? Number.NaN : slope(a.value, b.value);
      // Derivatives that are worked out from the stored result are only as good as that.
      const lost = Math.abs(value) > format.max ? Infinity : slack(middle, format.eps);
      pass(at === 0 ? a : b, middle, reach(slope, middle, a, b) + lost);
    }
  };
  return settle(value, isBlurred ? Infinity : reach(f, value, a, b) + own, format, tape && slopes ? back : null);
}

/** The sum of products, added in any order; without `right`, the plain sum. `slack` is a further error. */
export function dot(format, left, right, slack = 0) {
  let [value, radius, mass, isCoarse] = [0, 0, 0, true];
  for (let at = 0; at < left.length; at++) {
    const [a, b] = [left[at], right ? right[at] : ONE];
    const term = a.value * b.value;
    value += term;
    if (Number.isFinite(term)) {
      mass += Math.abs(term);
      radius += a.radius * (Math.abs(b.value) + b.radius) + b.radius * Math.abs(a.value);
      isCoarse &&= Number.isInteger(term * 256);
    } else if ([a, b].some((cell) => cell.radius > 0 && !(Math.abs(cell.value) > cell.radius))) {
      radius = Infinity;
    }
  }
  if (!format.isFloat) return settle(value, mass < 2 ** 53 ? radius : 1, format);
  if (mass > format.inner.max) radius = Infinity;
  if (radius > 0 || !isCoarse || mass > 2 ** 15) radius += (4 + Math.sqrt(left.length)) * format.work * mass;
  return settle(value, radius + slack, format, (pass) => {
    for (let at = 0; at < left.length; at++) {
      const [a, b] = [left[at], right ? right[at] : ONE];
      pass(a, b.value, b.radius);
      if (right) pass(b, a.value, a.radius);
    }
  });
}

/** `a` where the condition is set, and `b` elsewhere. */
export function choose(format, condition, a, b) {
  const [taken, left] = condition.value ? [a, b] : [b, a];
  const doubt = condition.radius > 0 ? 1 : 0;
  const radius = doubt ? Math.abs(a.value - b.value) + a.radius + b.radius : taken.radius;
  return settle(taken.value, radius, format, (pass) => {
    pass(taken, 1, doubt);
    if (doubt) pass(left, 0, 1);
  });
}

/**
 * Puts cells in order, equal ones as they came, and gives a function from a rank to `[value, index]`. NaN comes first
 * or last. With `shares`, equal cells split the gradient.
 */
export function rank(format, cells, { descending, nanFirst = descending, shares = false }) {
  const order = [...cells.keys()].sort((i, j) => {
    const [a, b] = [cells[i].value, cells[j].value];
    const nans = Number(Number.isNaN(a)) - Number(Number.isNaN(b));
    return (nanFirst ? -nans : nans) || (descending ? b - a : a - b) || i - j;
  });
  const blur = cells.reduce((most, cell) => Math.max(most, cell.radius), 0);
  return (place) => {
    const own = cells[order[place]];
    const isRival = (cell) =>
      blur === Infinity || Object.is(cell.value, own.value) || Math.abs(cell.value - own.value) <= 2 * blur;
    const isClear = blur === 0 || ![order[place - 1], order[place + 1]].some((at) => at >= 0 && isRival(cells[at]));
    const back = (pass) => {
      if (!isSure(own) || blur === Infinity) for (const cell of cells) pass(cell, Number.NaN, 0);
      else if (!isClear) for (const cell of cells.filter(isRival)) pass(cell, 0.5, 0.5);
      else if (shares)
        for (const cell of cells.filter((cell) => cell.value === own.value).map((cell, _, all) => [cell, all.length]))
          pass(cell[0], 1 / cell[1], 0);
      else pass(own, 1, 0);
    };
    return [settle(own.value, blur, format, back), settle(order[place], isClear ? 0 : 1, FORMATS.int64)];
  };
}

/** Runs `body` with the way back kept, or not. */
export function recording(isOn, body) {
  tape = isOn ? [] : null;
  try {
    return body();
  } finally {
    tape = null;
  }
}

function accumulate(cell, term, radius, { eps, tiny, max }) {
  cell.grad ??= { value: 0, radius: 0, mass: 0, count: 0 };
  const { grad } = cell;
  grad.value += term;
  grad.mass += Math.abs(term);
  grad.count++;
  grad.radius += Math.abs(term) + radius < max ? radius + 2 * (eps * Math.abs(term) + tiny) : Infinity;
}

/** A cell's gradient so far. One that met a value that is not finite is unknown, as it depends on the formula used. */
export function gradientOf({ grad, format }) {
  if (grad === null) return exact(0, format);
  const radius = grad.radius + (1 + Math.sqrt(grad.count)) * format.eps * grad.mass;
  return grad.mass + radius < format.max ? new Cell(grad.value, radius, format) : new Cell(0, Infinity, format);
}

/** Gives each of `roots` the gradient in `seeds`, and passes all back to the cells that have no parents. */
export function backward(roots, seeds) {
  for (const [at, root] of roots.entries()) accumulate(root, seeds[at].value, 0, root.format);
  for (let at = tape.length - 1; at >= 0; at--) {
    const cell = tape[at];
    const { value, radius } = gradientOf(cell);
    cell.back((parent, slope, slopeRadius) => {
      if (!parent.format.isFloat) return;
      const spread = radius * (Math.abs(slope) + slopeRadius) + slopeRadius * Math.abs(value);
      // A slope may be stored before it is multiplied, so it has to fit too.
      const fits = Math.abs(slope) + slopeRadius < cell.format.max;
      const lost = cell.format.tiny * (Math.abs(value) + Math.abs(slope));
      accumulate(parent, value * slope, fits ? spread + lost : Infinity, cell.format);
    });
  }
}
