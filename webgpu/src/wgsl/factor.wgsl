// Factors of small matrices, and solves with them. An entry is a complex number, whose imaginary part is 0 unless COMPLEX.

fn entry_times(a: vec2f, b: vec2f) -> vec2f {
  if COMPLEX { return complex_times(a, b); }
  return vec2f(a.x * b.x, 0);
}

// A complex divisor is scaled first, so that its square neither overflows nor underflows.
fn entry_over(a: vec2f, b: vec2f) -> vec2f {
  if !COMPLEX { return vec2f(div_f(a.x, b.x), 0); }
  let size = max(abs(b.x), abs(b.y));
  let direction = vec2f(div_f(b.x, size), div_f(b.y, size));
  let turned = complex_times(a, conjugated(direction)) / dot(direction, direction);
  return vec2f(div_f(turned.x, size), div_f(turned.y, size));
}

// Column by column, each from those before it. The columns from the first that fails on are left as zeros.
fn factor_cholesky(problem: u32, lane: u32) {
  let first = problem * p.size * p.size;
  var failed = 0u;
  for (var k = 0u; k < p.size; k++) {
    let own = first + k * p.size;
    var square = a(own + k).x;
    for (var j = 0u; j < k; j++) { square -= dot(y(own + j), y(own + j)); }
    if (failed == 0) & !lt_f(0, square) { failed = k + 1; }
    let root = sqrt_f(square);
    for (var row = lane; row < p.size; row += LANES) {
      let other = first + row * p.size;
      var entry = vec2f(select(0, root, (row == k) & (failed == 0)), 0);
      if (row > k) & (failed == 0) {
        entry = a(other + k);
        for (var j = 0u; j < k; j++) { entry -= entry_times(y(other + j), conjugated(y(own + j))); }
        entry = vec2f(div_f(entry.x, root), div_f(entry.y, root));
      }
      put_y(other + k, entry);
    }
    await_lanes();
  }
  if lane == 0 { report(problem, failed); }
}

fn swap_entries(i: u32, j: u32) {
  let held = y(i);
  put_y(i, y(j));
  put_y(j, held);
}

// Gaussian elimination with LAPACK's pivots. Every lane finds the pivot for itself, which costs no barrier.
fn factor_lu(problem: u32, lane: u32) {
  let first = problem * p.rows * p.columns;
  let steps = min(p.rows, p.columns);
  var failed = 0u;
  for (var k = 0u; k < steps; k++) {
    var best = k;
    var divisor = y(first + k * p.columns + k);
    for (var row = k + 1; row < p.rows; row++) {
      let candidate = y(first + row * p.columns + k);
      if lt_f(abs(divisor.x) + abs(divisor.y), abs(candidate.x) + abs(candidate.y)) { best = row; divisor = candidate; }
    }
    let is_zero = !nonzero_f(divisor.x) & !nonzero_f(divisor.y);
    if (failed == 0) & is_zero { failed = k + 1; }
    if lane == 0 { put_pivot(problem * steps + k, i32(best + 1)); }
    await_lanes();
    for (var j = lane; j < p.columns; j += LANES) { swap_entries(first + k * p.columns + j, first + best * p.columns + j); }
    await_lanes();
    let below = select(p.rows - k - 1, 0, is_zero);
    let corner = first + (k + 1) * p.columns + k;
    for (var i = lane; i < below; i += LANES) { put_y(corner + i * p.columns, entry_over(y(corner + i * p.columns), divisor)); }
    await_lanes();
    let beside = p.columns - k - 1;
    for (var i = lane; i < below * beside; i += LANES) {
      let left = corner + i / beside * p.columns;
      let j = 1 + i % beside;
      put_y(left + j, y(left + j) - entry_times(y(left), y(corner - p.columns + j)));
    }
    await_lanes();
  }
  if lane == 0 { report(problem, failed); }
}

fn triangle_entry(problem: u32, row: u32, k: u32) -> vec2f {
  if ADJOINT { return conjugated(a((problem * p.size + k) * p.size + row)); }
  return a((problem * p.size + row) * p.size + k);
}

// Each unknown in turn is found, and taken out of the rows that remain.
fn solve_column(column: u32, lane: u32) {
  let problem = column / p.columns;
  let first = problem * p.size * p.columns + column % p.columns;
  for (var done = 0u; done < p.size; done++) {
    let k = select(done, p.size - 1 - done, UPPER);
    var unknown = y(first + k * p.columns);
    if !UNIT { unknown = entry_over(unknown, triangle_entry(problem, k, k)); }
    await_lanes();
    if lane == 0 { put_y(first + k * p.columns, unknown); }
    for (var i = lane; i < p.size - 1 - done; i += LANES) {
      let row = select(k + 1 + i, i, UPPER);
      put_y(first + row * p.columns, y(first + row * p.columns) - entry_times(triangle_entry(problem, row, k), unknown));
    }
    await_lanes();
  }
}

// Swaps a column's rows as the pivots say, or for an ADJOINT undoes that.
fn pivot_column(column: u32) {
  let problem = column / p.columns;
  let first = problem * p.size * p.columns + column % p.columns;
  for (var done = 0u; done < p.size; done++) {
    let k = select(done, p.size - 1 - done, ADJOINT);
    swap_entries(first + k * p.columns, first + min(u32(pivot(problem * p.size + k) - 1), p.size - 1) * p.columns);
  }
}

// The row of the matrix that each row of its factors came from.
fn order_of_rows(problem: u32) {
  let first = problem * p.rows;
  for (var row = 0u; row < p.rows; row++) { put_order(first + row, i32(row)); }
  for (var k = 0u; k < p.size; k++) {
    let other = u32(pivot(problem * p.size + k) - 1);
    if other >= p.rows { report(problem, k + 1); return; }
    let held = order(first + k);
    put_order(first + k, order(first + other));
    put_order(first + other, held);
  }
  report(problem, 0);
}
