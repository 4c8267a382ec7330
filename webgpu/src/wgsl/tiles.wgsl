// Tiles in workgroup memory, and the products that a workgroup makes of them.

// The line and the depth at which vector `n` of a tile starts, counted in the order of the matrix's memory.
fn tile_corner(n: u32, lines: u32, step: u32, interleaved: bool) -> vec2u {
  return select(vec2u(n / (step / 4), n % (step / 4) * 4), vec2u(n % (lines / 4) * 4, n / (lines / 4)), interleaved);
}

// Where a tile keeps the vector that starts at depth `k` of line `4 * block + line`. Neighbouring blocks are neighbours.
// If vectors run along the depth, one vector of padding in each row puts those that are stored together in different banks.
fn tile_slot(block: u32, line: u32, k: u32, lines: u32, step: u32, interleaved: bool) -> u32 {
  return block + select((line * (step / 4) + k / 4) * (lines / 4 + 1), k * (lines / 4), interleaved);
}

// Which elements of the vector at depth `k` are below depth `room`.
fn is_within(k: u32, room: u32, interleaved: bool) -> vec4<bool> { return select(four_from(k), vec4u(k), interleaved) < vec4u(room); }

// `sum + right * left`, in nothing but fused multiply-adds.
fn add_line(sum: vec4f, left: vec4f, right: mat4x4f) -> vec4f {
  return fma(right[3], left.wwww, fma(right[2], left.zzzz, fma(right[1], left.yyyy, fma(right[0], left.xxxx, sum))));
}

fn add_block(sum: mat4x4f, left: mat4x4f, right: mat4x4f) -> mat4x4f {
  return mat4x4f(add_line(sum[0], left[0], right), add_line(sum[1], left[1], right), add_line(sum[2], left[2], right), add_line(sum[3], left[3], right));
}

fn put_block(task: Task, i: u32, j: u32, block: mat4x4f) {
  var lines = block;
  for (var c = 0u; c < 4; c++) { put_sum(task, task.i + i + c, task.j + j, lines[c]); }
}

fn fetch_tiles(task: Task, k: u32) {
  lefts_ahead(task.at[0], task.i, k);
  rights_ahead(task.at[1], task.j, k);
}

// Stores the tiles at depth `k`, and starts the loads of the next, which are under way while these are multiplied.
fn stage_tiles(task: Task, k: u32) {
  lefts_stage(task.end - k);
  rights_stage(task.end - k);
  workgroupBarrier();
  if k + STEP < task.end { fetch_tiles(task, k + STEP); }
}

// Subgroup matrices. Each of a workgroup's four subgroups has a quarter of the result's tile.
var<private> own_subgroup: u32;
// One matrix of sums from each subgroup. No invocation knows which of a matrix's elements it holds until they are here.
var<workgroup> unloaded: array<f32, 4 * SIDE * SIDE>;

// Stores those, which lie `i` rows and `j` columns into each quarter.
fn put_unloaded(task: Task, i: u32, j: u32) {
  workgroupBarrier();
  for (var n = 4 * row_local; n < 4 * SIDE * SIDE; n += 4 * GROUP) {
    let quarter = n / (SIDE * SIDE);
    let four = vec4f(unloaded[n], unloaded[n + 1], unloaded[n + 2], unloaded[n + 3]);
    put_sum(task, task.i + quarter / 2 * (ROWS / 2) + i + n / SIDE % SIDE, task.j + quarter % 2 * (COLUMNS / 2) + j + n % SIDE, four);
  }
  workgroupBarrier();
}

// A square of a transposing copy, column by column. One element of padding puts a row's elements in different banks.
var<workgroup> turned_square: array<i32, SIDE * (SIDE + 1)>;

fn turn_square(group: u32, local: u32) {
  let at = place(group / p.across / p.down);
  let top = group / p.across % p.down * SIDE;
  let side = group % p.across * SIDE;
  for (var turn = 0u; turn < SIDE * SIDE / GROUP; turn++) {
    let n = turn * GROUP + local;
    turned_square[n + n / SIDE] = x(at[1] + top + n % SIDE + (side + n / SIDE) * p.column_step);
  }
  workgroupBarrier();
  for (var n = WIDTH * local; n < SIDE * SIDE; n += WIDTH * GROUP) {
    let i = top + n / SIDE;
    let j = side + n % SIDE;
    if (i < p.rows) & (j < p.columns) { put_turned(array(at[0] + i * p.row_step + j), n % SIDE * (SIDE + 1) + n / SIDE); }
  }
}
