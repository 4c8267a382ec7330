// Matrix products. A block of the left factor has a row of the result in each column; one of the right is transposed
// once it is read, so that `right * left[row]` gives four neighbours in that row.

fn product_element(i: u32) {
  let at = place(i);
  var total = T();
  for (var k = 0u; k < p.depth; k++) {
    total = add_$(total, mul_$(left(at[0] + k * p.step_a), right(at[1] + k * p.step_b)));
  }
  put_y(i, add_$(total, bias(at[2])));
}

fn four_float16(low: u32, high: u32) -> vec4f {
  let four = vec4f(unpack2x16float(low), unpack2x16float(high));
  if !FLUSHES_HALVES { return four; }
  let bits = vec4u(low, low >> 16, high, high >> 16);
  let subnormal = bitcast<vec4u>(vec4f(bits & vec4u(0x3ff)) * 0x1p-24) | ((bits & vec4u(0x8000)) << vec4u(16));
  return select(four, bitcast<vec4f>(subnormal), (bits & vec4u(0x7c00)) == vec4u());
}
fn four_bfloat16(low: u32, high: u32) -> vec4f {
  return bitcast<vec4f>(vec4u(low << 16, low & 0xffff0000, high << 16, high & 0xffff0000));
}

fn add_fours(a: vec4f, b: vec4f) -> vec4f { return a + b; }
fn four_from(first: u32) -> vec4u { return first + vec4u(0, 1, 2, 3); }

fn put_four(at: u32, v: vec4f, room: u32) { put_y_four(at, 1, v, room); }

// A block that starts at depth `k`, with zeros from depth `end` on.
fn cut(block: mat4x4f, k: u32, end: u32) -> mat4x4f {
  let past = four_from(k) >= vec4u(end);
  let none = vec4f();
  return mat4x4f(select(block[0], none, past), select(block[1], none, past), select(block[2], none, past), select(block[3], none, past));
}

fn trimmed(block: mat4x4f, k: u32, end: u32) -> mat4x4f {
  if RAGGED { return cut(block, k, end); }
  return block;
}

// Where the two factors and the bias start; the matrix of the result, counted through the parts; the corner of the
// rectangle; and the range of the depth.
struct Task { at: array<u32, 3>, matrix: u32, i: u32, j: u32, first: u32, end: u32 }

fn product_task(n: u32) -> Task {
  let band = n / p.across;
  let matrix = band / p.down;
  let first = matrix / p.matrices * p.chunk;
  let corner = vec2u(band % p.down * ROWS, n % p.across * COLUMNS);
  return Task(place(matrix % p.matrices), matrix, corner.x, corner.y, first, min(first + p.chunk, p.depth));
}

fn direct_left(task: Task, block: u32, k: u32) -> mat4x4f {
  return trimmed(left_block(task.at[0], task.i + 4 * block, k), k, p.depth);
}

fn direct_right(task: Task, block: u32, k: u32) -> mat4x4f {
  return transpose(trimmed(right_block(task.at[1], task.j + 4 * block, k), k, p.depth));
}

// Where the result has an element, if its columns are the positions of several images.
fn spanned(task: Task, i: u32, j: u32) -> u32 {
  let image = task.matrix / p.matrices * (p.columns / p.span) + j / p.span;
  return ((image * p.matrices + task.matrix % p.matrices) * p.rows + i) * p.span + j % p.span;
}

// Stores four sums of row `i`, from column `j` on, with the bias.
fn put_sum(task: Task, i: u32, j: u32, sum: vec4f) {
  if (i >= p.rows) | (j >= p.columns) { return; }
  let at = task.at[2] + i * p.bias_line + four_from(j) * p.bias_step;
  var total = sum;
  if task.first == 0 { total += vec4f(bias(at.x), bias(at.y), bias(at.z), bias(at.w)); }
  if RAGGED_SPANS {
    for (var c = 0u; c < min(p.columns - j, 4); c++) { put_four(spanned(task, i, j + c), vec4f(total[c]), 1); }
  } else if SPANS {
    put_four(spanned(task, i, j), total, 4);
  } else {
    put_four((task.matrix * p.rows + i) * p.columns + j, total, p.columns - j);
  }
}

fn product_direct(n: u32, lane: u32) {
  let task = product_task(n);
  for (var k = task.first + lane * STEP; k < task.end; k += LANES * STEP) { turn(task, k); }
  var own = sums();
  for (var at = 0u; at < ROWS * COLUMNS / 4; at++) {
    let total = across_sum(own[at]);
    if lane == 0 { put_sum(task, task.i + at / (COLUMNS / 4), task.j + at % (COLUMNS / 4) * 4, total); }
  }
}

// For each row of a left factor that is normalised as it is read: its mean, and the factor that gives it unit variance.
var<private> left_centres: array<vec4f, (ROWS + 3) / 4>;
var<private> left_scales: array<vec4f, (ROWS + 3) / 4>;

fn centred_left(task: Task, block: u32, k: u32) -> mat4x4f {
  let rows = left_block(task.at[0], task.i + 4 * block, k);
  if CENTER { return lowered(rows, left_centres[block]); }
  return rows;
}

fn normalised_left(task: Task, block: u32, k: u32) -> mat4x4f {
  let rows = scaled(centred_left(task, block, k), left_scales[block]);
  let by = weights(k);
  let plus = biases(k);
  return trimmed(mat4x4f(rows[0] * by + plus, rows[1] * by + plus, rows[2] * by + plus, rows[3] * by + plus), k, p.depth);
}

fn product_normalised(n: u32, lane: u32) {
  let task = product_task(n);
  for (var block = 0u; block < (ROWS + 3) / 4; block++) {
    if CENTER {
      var totals = vec4f();
      for (var k = 4 * lane; k < p.depth; k += 4 * LANES) { totals += vec4f(1) * direct_left(task, block, k); }
      left_centres[block] = across_sum(totals) / f32(p.depth);
    }
    var squares = vec4f();
    for (var k = 4 * lane; k < p.depth; k += 4 * LANES) {
      let gaps = trimmed(centred_left(task, block, k), k, p.depth);
      squares += vec4f(dot(gaps[0], gaps[0]), dot(gaps[1], gaps[1]), dot(gaps[2], gaps[2]), dot(gaps[3], gaps[3]));
    }
    let spread = across_sum(squares) / f32(p.depth) + p.eps;
    left_scales[block] = 1 / vec4f(sqrt_f(spread.x), sqrt_f(spread.y), sqrt_f(spread.z), sqrt_f(spread.w));
  }
  product_direct(n, lane);
}
