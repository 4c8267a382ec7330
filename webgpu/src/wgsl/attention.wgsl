// Attention and rotary positions. A block of scores has a query in each column. The variant is what is computed: the
// result, or the gradient of the query, the key or the value.

// Where a head's query, key, value, mask, gradient and second mask start.
alias Starts = array<u32, 6>;

var<workgroup> passed: array<mat4x4f, GROUP>;
// The invocation's four columns of four lines.
var<private> blended: mat4x4f;
// For each of four queries, the largest score so far, and this lane's sum of exponentials relative to that.
var<private> tops = vec4f(-0x1.fffffep127);
var<private> totals: vec4f;

fn exp_four(x: vec4f) -> vec4f { return vec4f(exp_f(x.x), exp_f(x.y), exp_f(x.z), exp_f(x.w)); }
fn scaled(block: mat4x4f, by: vec4f) -> mat4x4f { return mat4x4f(block[0] * by.x, block[1] * by.y, block[2] * by.z, block[3] * by.w); }
fn lowered(block: mat4x4f, by: vec4f) -> mat4x4f { return mat4x4f(block[0] - by.x, block[1] - by.y, block[2] - by.z, block[3] - by.w); }

// A GPU's own exponential loses two ULP for each unit of its argument, so only weights that are tiny anyway are rough.
fn exp_weights(x: vec4f) -> vec4f {
  if SOFTWARE { return exp_four(x); }
  return select(exp(max(x, vec4f(-110))), x, (bitcast<vec4u>(x) & vec4u(hidden(0x7fffffff))) > vec4u(0x7f800000));
}

fn exp_block(x: mat4x4f) -> mat4x4f { return mat4x4f(exp_weights(x[0]), exp_weights(x[1]), exp_weights(x[2]), exp_weights(x[3])); }

// How many keys a query sees.
fn visible(i: u32) -> u32 { return min(u32(max(i32(i + p.ahead + 1), 0)), p.keys); }

fn hide_line(line: vec4f, i: u32, j: u32, filler: f32) -> vec4f {
  return select(vec4f(filler), line, four_from(j) < vec4u(select(0, visible(i), i < p.queries)));
}

fn hide(b: mat4x4f, i: u32, j: u32, filler: f32) -> mat4x4f {
  return mat4x4f(hide_line(b[0], i, j, filler), hide_line(b[1], i + 1, j, filler), hide_line(b[2], i + 2, j, filler), hide_line(b[3], i + 3, j, filler));
}

fn scores(at: Starts, i: u32, j: u32) -> mat4x4f {
  var sum = mat4x4f();
  for (var k = 0u; k < p.depth; k += 4) {
    sum += transpose(trimmed(key_block(at[1], j, k), k, p.depth)) * trimmed(query_block(at[0], i, k), k, p.depth);
  }
  return masked(at, sum, i, j);
}

fn masked(at: Starts, sum: mat4x4f, i: u32, j: u32) -> mat4x4f {
  return hide(sum * p.scale + mask_block(at[3], i, j) + padding_block(at[5], i, j), i, j, -infinity());
}

fn seed_of(query: u32) -> u32 { return bitcast<u32>(seed(seed_place(query)[0])); }

// Dropout's factors for four keys of one query, by the hash that `Dropout` in `src/ops/attention.rs` describes.
fn kept_line(own: u32, j: u32) -> vec4f {
  var x = vec4u(own) ^ (four_from(j) * 0x9e3779b9u);
  x = (x ^ (x >> vec4u(16))) * 0x7feb352du;
  x = (x ^ (x >> vec4u(15))) * 0x846ca68bu;
  return select(vec4f(), vec4f(p.factor), (x >> vec4u(8)) >= vec4u(p.threshold));
}

fn with_dropout(b: mat4x4f, seeds: vec4u, j: u32) -> mat4x4f {
  if !DROPS { return b; }
  return mat4x4f(b[0] * kept_line(seeds.x, j), b[1] * kept_line(seeds.y, j), b[2] * kept_line(seeds.z, j), b[3] * kept_line(seeds.w, j));
}

// Each query's largest score in a block, or `least` if that is larger.
fn top_of(found: mat4x4f, least: vec4f) -> vec4f {
  let by_key = transpose(found);
  return max(least, max(max(by_key[0], by_key[1]), max(by_key[2], by_key[3])));
}

// Takes the lanes' largest scores as the new `tops`, and gives the factors that bring earlier sums into line with them.
fn raise_tops(own: vec4f) -> vec4f {
  let raised = across_top(own);
  let kept = exp_weights(tops - raised);
  tops = raised;
  totals *= kept;
  return kept;
}

fn weighed(found: mat4x4f, head: u32, i: u32, j: u32) -> mat4x4f {
  let weights = exp_block(lowered(found, tops));
  totals += vec4f(1) * weights;
  let query = head * p.queries + i;
  return with_dropout(weights, vec4u(seed_of(query), seed_of(query + 1), seed_of(query + 2), seed_of(query + 3)), j);
}

fn weights_result(at: Starts, head: u32, i: u32, j: u32) -> mat4x4f {
  let found = scores(at, i, j);
  blended = scaled(blended, raise_tops(top_of(found, tops)));
  return weighed(found, head, i, j);
}

// For each query: its two statistics, its result's product with that result's gradient, and its seed.
fn list_terms(i: u32) {
  let at = line(i);
  var total = 0.0;
  for (var j = 0u; j < p.length; j++) { total += x0(at[0] + j * p.step0) * x1(at[1] + j * p.step1); }
  put_terms(i, vec4u(bitcast<vec3u>(vec3f(x2(at[2]), x2(at[2] + p.step2), total)), seed_of(i)));
}

fn four_terms(head: u32, i: u32) -> mat4x4f {
  let at = head * p.queries + four_from(i);
  return transpose(mat4x4f(bitcast<vec4f>(terms(at.x)), bitcast<vec4f>(terms(at.y)), bitcast<vec4f>(terms(at.z)), bitcast<vec4f>(terms(at.w))));
}

fn four_seeds(head: u32, i: u32) -> vec4u {
  let at = head * p.queries + four_from(i);
  return vec4u(terms(at.x).w, terms(at.y).w, terms(at.z).w, terms(at.w).w);
}

// From the scores and the gradient of the weights: the weights after dropout, and the gradient of the unscaled scores.
fn backward_weights(found: mat4x4f, grads: mat4x4f, head: u32, i: u32, j: u32) -> array<mat4x4f, 2> {
  let own = four_terms(head, i);
  let seeds = four_seeds(head, i);
  let a = scaled(exp_block(lowered(found, own[0])), own[1]);
  let b = lowered(with_dropout(grads, seeds, j), own[2]) * p.scale;
  return array(hide(with_dropout(a, seeds, j), i, j, 0), hide(mat4x4f(a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]), i, j, 0));
}

fn weights_query(at: Starts, head: u32, i: u32, j: u32) -> mat4x4f {
  var sum = mat4x4f();
  for (var k = 0u; k < p.value_depth; k += 4) {
    sum += transpose(trimmed(value_block(at[2], j, k), k, p.value_depth)) * trimmed(grad_block(at[4], i, k), k, p.value_depth);
  }
  return backward_weights(scores(at, i, j), sum, head, i, j)[1];
}

fn weights_key(at: Starts, head: u32, j: u32, i: u32) -> mat4x4f { return transpose(weights_query(at, head, i, j)); }
fn weights_value(at: Starts, head: u32, j: u32, i: u32) -> mat4x4f { return transpose(backward_weights(scores(at, i, j), mat4x4f(), head, i, j)[0]); }

// The lines of the other side that any of `count` own lines from `top` on meet.
fn others_met(top: u32, count: u32) -> vec2u {
  if BY_KEY { return vec2u(u32(max(i32(top - p.ahead), 0)) & ~3u, p.queries); }
  return vec2u(0, visible(min(top + count, p.queries) - 1));
}

// What the sums of four lines are multiplied by. With `first`, the statistics of those that exist are stored.
fn factors_result(head: u32, i: u32, first: bool) -> vec4f {
  let sum = across_sum(totals);
  let is_empty = bitcast<vec4u>(sum) == vec4u();
  let factors = select(1 / sum, vec4f(), is_empty);
  for (var c = 0u; first & (c < 4) & (i + c < p.queries); c++) {
    put_statistic(2 * (head * p.queries + i + c), select(tops, vec4f(), is_empty)[c]);
    put_statistic(2 * (head * p.queries + i + c) + 1, factors[c]);
  }
  return factors;
}

fn factors_query(head: u32, i: u32, first: bool) -> vec4f { return vec4f(1); }
fn factors_key(head: u32, i: u32, first: bool) -> vec4f { return vec4f(1); }
fn factors_value(head: u32, i: u32, first: bool) -> vec4f { return vec4f(1); }

fn attend(group: u32, local: u32) {
  row_local = local;
  let lane = local % LANES;
  // The matrix of the result, counted through the parts of the keys.
  let matrix = group / p.slices / p.tiles;
  let head = select(matrix, matrix % p.heads, SPLITS);
  let top = group / p.slices % p.tiles * (GROUP / LANES * 4);
  let own = top + local / LANES * 4;
  let column = (group % p.slices * COLUMNS + lane % COLUMNS) * 4;
  var met = others_met(top, GROUP / LANES * 4);
  if SPLITS { met = vec2u(matrix / p.heads * p.chunk, min(met.y, (matrix / p.heads + 1) * p.chunk)); }
  let end = met.y;
  for (var member = head * p.members; member < (head + 1) * p.members; member++) {
    let at = place(member);
    for (var first = met.x; first < end; first += 4 * LANES) {
      // A lane past the end of its part goes past the last key, where nothing is seen.
      let next = first + 4 * lane;
      passed[local] = weights_#(at, member, own, select(next, (p.keys + 3) & ~3u, SPLITS & (next >= end)));
      workgroupBarrier();
      for (var n = lane / COLUMNS; n < min(LANES, (end - first + 3) / 4); n += LANES / COLUMNS) {
        let other = first + 4 * n;
        blended += transpose(cut(transpose(summed(at, other, column)), other, end)) * passed[local - lane + n];
      }
      workgroupBarrier();
    }
  }
  passed[local] = scaled(blended, factors_#(matrix, own, (lane == 0) & (column == 0)));
  workgroupBarrier();
  if (lane >= COLUMNS) | (column >= p.columns) { return; }
  var sum = passed[local];
  for (var n = COLUMNS; n < LANES; n += COLUMNS) { sum += passed[local + n]; }
  let lines = select(p.queries, p.keys, BY_KEY);
  for (var c = 0u; (c < 4) & (own + c < lines); c++) { put_four((matrix * lines + own + c) * p.columns + column, sum[c], p.columns - column); }
}

// One element of the result, from those that the parts of the keys gave. A part in which no key was seen has the factor 0.
fn join_key_parts(i: u32) {
  let row = 2 * (i / p.columns);
  let apart = 2 * (p.count / p.columns);
  var top = -0x1.fffffep127f;
  for (var n = 0u; n < p.parts; n++) {
    if bitcast<u32>(part_statistics(n * apart + row + 1)) != 0 { top = max(top, part_statistics(n * apart + row)); }
  }
  var sum = 0.0;
  var total = 0.0;
  for (var n = 0u; n < p.parts; n++) {
    let factor = part_statistics(n * apart + row + 1);
    let weight = select(exp_f(part_statistics(n * apart + row) - top) / factor, 0, bitcast<u32>(factor) == 0);
    sum += weight * part_sums(n * p.count + i);
    total += weight;
  }
  let is_empty = bitcast<u32>(total) == 0;
  let factor = select(1 / total, 0, is_empty);
  put_y(i, sum * factor);
  if i % p.columns == 0 { put_statistic(row, select(top, 0, is_empty)); put_statistic(row + 1, factor); }
}

// In tiles. A workgroup's first own line and first column, and the other lines from this tile's first to the last tile's end.
struct Meeting { top: u32, column: u32, first: u32, end: u32 }

// The first of the four other lines in one of an invocation's blocks of scores.
fn other_of(span: Meeting, block: u32) -> u32 { return span.first + 4 * (row_local % LANES + block * LANES); }

fn put_weights(block: u32, lines: mat4x4f) {
  let i = row_local / LANES * 4;
  let k = 4 * (row_local % LANES + block * LANES);
  weights_put(i, k, lines[0]); weights_put(i + 1, k, lines[1]); weights_put(i + 2, k, lines[2]); weights_put(i + 3, k, lines[3]);
}

// The sum or the largest of the lanes' values. They pass through the tile of weights while it is not in use, since a
// workgroup may have no memory to spare.
fn through_weights(own: vec4f, adds: bool) -> vec4f {
  weights_tile[row_local] = own;
  workgroupBarrier();
  let first = row_local - row_local % LANES;
  var both = weights_tile[first];
  for (var n = 1u; n < LANES; n++) { both = select(max(both, weights_tile[first + n]), both + weights_tile[first + n], adds); }
  workgroupBarrier();
  return both;
}

// `backward_weights` for blocks that have an own line in each column, and whose scores are not yet masked.
fn tile_weights(at: Starts, head: u32, found: mat4x4f, grads: mat4x4f, own: u32, other: u32) -> array<mat4x4f, 2> {
  if !BY_KEY { return backward_weights(masked(at, found, own, other), grads, head, own, other); }
  let both = backward_weights(masked(at, transpose(found), other, own), transpose(grads), head, other, own);
  return array(transpose(both[0]), transpose(both[1]));
}

fn attend_in_tiles(group: u32, local: u32) {
  row_local = local;
  let head = group / p.slices / p.tiles;
  // Under a causal mask the last queries and the first keys have the most work, so they start first.
  let tile = group / p.slices % p.tiles;
  let top = select(p.tiles - 1 - tile, tile, BY_KEY) * OWN;
  let own = top + local / LANES * 4;
  let column = group % p.slices * COLUMNS;
  let met = others_met(top, OWN);
  for (var member = head * p.members; member < (head + 1) * p.members; member++) {
    let at = place(member);
    for (var first = met.x; first < met.y; first += OTHERS) { meet_tile(at, member, own, Meeting(top, column, first, met.y)); }
  }
  put_attended(head, own, column);
}

fn turn_pair(i: u32) {
  let at = place(i);
  let pair = vec2f(x(at[0]), x(at[0] + p.x_apart));
  let turned = pair * cosine(at[2]) + vec2f(-pair.y, pair.x) * sine(at[3]);
  put_y(at[1], turned.x);
  put_y(at[1] + p.y_apart, turned.y);
}
