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

fn put_four(at: u32, v: vec4f, room: u32) {
  for (var c = 0u; c < min(room, 4); c++) { put_y(at + c, v[c]); }
}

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
  let corner = vec2u(band % p.down * HEIGHT * DOWN, n % p.across * WIDTH * ACROSS);
  return Task(place(matrix % p.matrices), matrix, corner.x, corner.y, first, min(first + p.chunk, p.depth));
}

fn direct_left(task: Task, block: u32, k: u32) -> mat4x4f {
  return trimmed(left_block(task.at[0], task.i + 4 * block, k), k, p.depth);
}

fn direct_right(task: Task, block: u32, k: u32) -> mat4x4f {
  return transpose(trimmed(right_block(task.at[1], task.j + 4 * block, k), k, p.depth));
}

fn put_sums(task: Task, top: u32, side: u32, stores: bool) {
  var own = sums();
  for (var n = 0u; n < HEIGHT * WIDTH / 4; n++) {
    let i = top + n / (WIDTH / 4);
    let j = side + n % (WIDTH / 4) * 4;
    var total = across_sum(own[n]);
    if stores & (i < p.rows) & (j < p.columns) {
      let at = task.at[2] + i * p.bias_line + four_from(j) * p.bias_step;
      if task.first == 0 { total += vec4f(bias(at.x), bias(at.y), bias(at.z), bias(at.w)); }
      put_four((task.matrix * p.rows + i) * p.columns + j, total, p.columns - j);
    }
  }
}

fn product_direct(n: u32, lane: u32) {
  let task = product_task(n);
  for (var k = task.first + lane * STEP; k < task.end; k += LANES * STEP) { turn(task, k); }
  put_sums(task, task.i, task.j, lane == 0);
}

// A workgroup's blocks for one step. Those of one depth lie column by column, so that neighbouring invocations read
// neighbouring vectors, and one vector of padding spreads the depths over the memory banks.
const LEFTS = DOWN * HEIGHT / 4;
const RIGHTS = ACROSS * WIDTH / 4;
var<workgroup> lefts: array<Held, STEP / 4 * (4 * LEFTS + 1)>;
var<workgroup> rights: array<Held, STEP / 4 * (4 * RIGHTS + 1)>;

// The block and the quarter of the depth that invocation `n` stages, in the order of memory.
fn staging(n: u32, blocks: u32, interleaved: bool) -> vec2u {
  return select(vec2u(n / (STEP / 4), n % (STEP / 4)), vec2u(n % blocks, n / blocks), interleaved);
}

fn stage(task: Task, k: u32, n: u32) {
  var block = mat4x4f();
  if n < LEFTS * STEP / 4 {
    let own = staging(n, LEFTS, LEFT_INTERLEAVED);
    if k + 4 * own.y < task.end { block = direct_left(task, own.x, k + 4 * own.y); }
    for (var c = 0u; c < 4; c++) { lefts[own.y * (4 * LEFTS + 1) + c * LEFTS + own.x] = Held(block[c]); }
  } else {
    let own = staging(n - LEFTS * STEP / 4, RIGHTS, RIGHT_INTERLEAVED);
    if k + 4 * own.y < task.end { block = direct_right(task, own.x, k + 4 * own.y); }
    for (var c = 0u; c < 4; c++) { rights[own.y * (4 * RIGHTS + 1) + c * RIGHTS + own.x] = Held(block[c]); }
  }
}

fn staged_left(task: Task, block: u32, k: u32) -> mat4x4f {
  let at = k * (4 * LEFTS + 1) + row_local / ACROSS * (HEIGHT / 4) + block;
  return mat4x4f(vec4f(lefts[at]), vec4f(lefts[at + LEFTS]), vec4f(lefts[at + 2 * LEFTS]), vec4f(lefts[at + 3 * LEFTS]));
}

fn staged_right(task: Task, block: u32, k: u32) -> mat4x4f {
  let at = k * (4 * RIGHTS + 1) + row_local % ACROSS * (WIDTH / 4) + block;
  return mat4x4f(vec4f(rights[at]), vec4f(rights[at + RIGHTS]), vec4f(rights[at + 2 * RIGHTS]), vec4f(rights[at + 3 * RIGHTS]));
}

fn product_staged(group: u32, local: u32) {
  row_local = local;
  let task = product_task(group);
  for (var k = task.first; k < task.end; k += STEP) {
    for (var n = local; n < (LEFTS + RIGHTS) * STEP / 4; n += DOWN * ACROSS) { stage(task, k, n); }
    workgroupBarrier();
    for (var quarter = 0u; quarter < STEP / 4; quarter++) { turn(task, quarter); }
    workgroupBarrier();
  }
  put_sums(task, task.i + local / ACROSS * HEIGHT, task.j + local % ACROSS * WIDTH, true);
}
