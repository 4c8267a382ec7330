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
fn exp_block(x: mat4x4f) -> mat4x4f { return mat4x4f(exp_four(x[0]), exp_four(x[1]), exp_four(x[2]), exp_four(x[3])); }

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

fn weights_result(at: Starts, head: u32, i: u32, j: u32) -> mat4x4f {
  let found = scores(at, i, j);
  let by_key = transpose(found);
  let raised = max(tops, across_top(max(max(by_key[0], by_key[1]), max(by_key[2], by_key[3]))));
  let kept = exp_four(tops - raised);
  let weights = exp_block(lowered(found, raised));
  tops = raised;
  totals = totals * kept + vec4f(1) * weights;
  blended = scaled(blended, kept);
  let query = head * p.queries + i;
  return with_dropout(weights, vec4u(seed_of(query), seed_of(query + 1), seed_of(query + 2), seed_of(query + 3)), j);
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

fn shares(at: Starts, own: mat4x4f, i: u32, j: u32) -> mat4x4f { return scaled(exp_block(lowered(scores(at, i, j), own[0])), own[1]); }

// The gradient of the scores before they are scaled.
fn weights_query(at: Starts, head: u32, i: u32, j: u32) -> mat4x4f {
  var sum = mat4x4f();
  for (var k = 0u; k < p.value_depth; k += 4) {
    sum += transpose(trimmed(value_block(at[2], j, k), k, p.value_depth)) * trimmed(grad_block(at[4], i, k), k, p.value_depth);
  }
  let own = four_terms(head, i);
  let a = shares(at, own, i, j);
  let b = lowered(with_dropout(sum, four_seeds(head, i), j), own[2]) * p.scale;
  return hide(mat4x4f(a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]), i, j, 0);
}

fn weights_key(at: Starts, head: u32, j: u32, i: u32) -> mat4x4f { return transpose(weights_query(at, head, i, j)); }
fn weights_value(at: Starts, head: u32, j: u32, i: u32) -> mat4x4f {
  return transpose(hide(with_dropout(shares(at, four_terms(head, i), i, j), four_seeds(head, i), j), i, j, 0));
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
  let head = group / p.slices / p.tiles;
  let top = group / p.slices % p.tiles * (GROUP / LANES * 4);
  let own = top + local / LANES * 4;
  let column = (group % p.slices * COLUMNS + lane % COLUMNS) * 4;
  // The lines of the other side that any of the workgroup's meet.
  let begin = select(0, u32(max(i32(top - p.ahead), 0)) & ~3u, BY_KEY);
  let end = select(visible(min(top + GROUP / LANES * 4, p.queries) - 1), p.queries, BY_KEY);
  for (var member = head * p.members; member < (head + 1) * p.members; member++) {
    let at = place(member);
    for (var first = begin; first < end; first += 4 * LANES) {
      passed[local] = weights_#(at, member, own, first + 4 * lane);
      workgroupBarrier();
      for (var n = lane / COLUMNS; n < min(LANES, (end - first + 3) / 4); n += LANES / COLUMNS) {
        let other = first + 4 * n;
        blended += transpose(cut(transpose(summed(at, other, column)), other, end)) * passed[local - lane + n];
      }
      workgroupBarrier();
    }
  }
  passed[local] = scaled(blended, factors_#(head, own, (lane == 0) & (column == 0)));
  workgroupBarrier();
  if (lane >= COLUMNS) | (column >= p.columns) { return; }
  var sum = passed[local];
  for (var n = COLUMNS; n < LANES; n += COLUMNS) { sum += passed[local + n]; }
  let lines = select(p.queries, p.keys, BY_KEY);
  for (var c = 0u; (c < 4) & (own + c < lines); c++) { put_four((head * lines + own + c) * p.columns + column, sum[c], p.columns - column); }
}

fn turn_pair(i: u32) {
  let at = place(i);
  let pair = vec2f(x(at[0]), x(at[0] + p.x_apart));
  let turned = pair * cosine(at[2]) + vec2f(-pair.y, pair.x) * sine(at[3]);
  put_y(at[1], turned.x);
  put_y(at[1] + p.y_apart, turned.y);
}
