// Kernels on rows that some lanes share. `x0` is the row that is normalised. In each turn a lane has four elements.

// The part of its row that a lane works on, which is all of it unless rows are split.
var<private> row_first: u32;
var<private> row_end: u32;
// With TURNS above 0, a lane reads its elements once and holds them here.
var<private> row_held: array<vec4f, max(TURNS, 1)>;

fn four_at(turn: u32, lane: u32) -> u32 { return row_first + 4 * (turn * LANES + lane); }
fn has_turn(turn: u32, lane: u32) -> bool { return select(row_end > four_at(turn, lane), TURNS > turn, TURNS > 0); }
fn in_row(four: vec4f, j: u32, filler: f32) -> vec4f { return select(vec4f(filler), four, four_from(j) < vec4u(row_end)); }
fn add_up(four: vec4f) -> f32 { return (four.x + four.y) + (four.z + four.w); }
fn add_pairs(a: vec2f, b: vec2f) -> vec2f { return a + b; }

fn own_four(at: u32, turn: u32, lane: u32) -> vec4f {
  if TURNS > 0 { return row_held[turn]; }
  return x0_four(at + four_at(turn, lane) * p.step0, p.step0);
}

// Starts on one part of one row, and gives where that row starts in each tensor.
fn open_row(task: u32, lane: u32) -> array<u32, VIEWS> {
  let at = line(select(task, task / p.parts, SPLITS));
  row_first = select(0, task % p.parts * p.chunk, SPLITS);
  row_end = min(row_first + p.chunk, p.length);
  for (var turn = 0u; turn < TURNS; turn++) { row_held[turn] = x0_four(at[0] + four_at(turn, lane) * p.step0, p.step0); }
  return at;
}

// The largest element of a part, and the sum of exp(x − that), which a NaN reaches. With `keeps`, those powers replace
// the elements that are held.
fn shifted_total(at: u32, lane: u32, keeps: bool) -> vec2f {
  var tops = vec4f(-0x1.fffffep127);
  for (var t = 0u; has_turn(t, lane); t++) { tops = max(tops, in_row(own_four(at, t, lane), four_at(t, lane), -0x1.fffffep127)); }
  let top = across_top(max(max(tops.x, tops.y), max(tops.z, tops.w)));
  var totals = vec4f();
  for (var t = 0u; has_turn(t, lane); t++) {
    let powers = exp_four(own_four(at, t, lane) - top);
    if keeps & (TURNS > 0) { row_held[t] = powers; }
    totals += in_row(powers, four_at(t, lane), 0);
  }
  return vec2f(top, across_sums(vec2f(add_up(totals))).x);
}

// A turn's powers, after `shifted_total` has been told to keep them.
fn own_powers(at: u32, turn: u32, lane: u32, top: f32) -> vec4f {
  if TURNS > 0 { return row_held[turn]; }
  return exp_four(own_four(at, turn, lane) - top);
}

// What the first pass over a split row has found in its part `n`.
fn part_of(task: u32, n: u32) -> vec4f { return bitcast<vec4f>(found(task - task % p.parts + n)); }

fn softmax_part(task: u32, lane: u32) {
  let own = shifted_total(open_row(task, lane)[0], lane, false);
  if lane == 0 { put_found(task, bitcast<vec4u>(own.xyxy)); }
}

fn softmax_whole(task: u32, at: u32, lane: u32) -> vec2f { return shifted_total(at, lane, !LOG); }

fn softmax_split(task: u32, at: u32, lane: u32) -> vec2f {
  let own = part_of(task, min(lane, p.parts - 1));
  let top = across_top(own.x);
  return vec2f(top, across_sums(vec2f(select(0, own.y * exp_f(own.x - top), lane < p.parts))).x);
}

fn softmax_row(task: u32, lane: u32) {
  let at = open_row(task, lane);
  let shift = softmax_#(task, at[0], lane);
  let factor = select(div_f(1, shift.y), ln_f(shift.y), LOG);
  for (var t = 0u; has_turn(t, lane); t++) {
    if LOG {
      let shifted = own_four(at[0], t, lane) - shift.x;
      store_x1(at[1], four_at(t, lane), vec4f(in_order(shifted.x), in_order(shifted.y), in_order(shifted.z), in_order(shifted.w)) - factor);
    } else {
      store_x1(at[1], four_at(t, lane), own_powers(at[0], t, lane, shift.x) * factor);
    }
  }
}

fn row_grads(at: u32, j: u32) -> vec4f { return x1_four(at + j * p.step1, p.step1); }

// `x0` is the result of the softmax, and `x1` its gradient.
fn softmax_grad_row(task: u32, lane: u32) {
  let at = open_row(task, lane);
  var totals = vec4f();
  for (var t = 0u; has_turn(t, lane); t++) {
    let j = four_at(t, lane);
    totals += in_row(row_grads(at[1], j) * select(own_four(at[0], t, lane), vec4f(1), LOG), j, 0);
  }
  let total = across_sums(vec2f(add_up(totals))).x;
  for (var t = 0u; has_turn(t, lane); t++) {
    let value = own_four(at[0], t, lane);
    let grad = row_grads(at[1], four_at(t, lane));
    if LOG { store_x2(at[2], four_at(t, lane), grad - exp_four(value) * total); } else { store_x2(at[2], four_at(t, lane), value * (grad - total)); }
  }
}

// A part's mean, and the sum of the squares around that, which a second pass takes.
fn moments_whole(task: u32, at: u32, lane: u32) -> vec2f {
  var centre = 0.0;
  if CENTER {
    var totals = vec4f();
    for (var t = 0u; has_turn(t, lane); t++) { totals += in_row(own_four(at, t, lane), four_at(t, lane), 0); }
    centre = div_f(across_sums(vec2f(add_up(totals))).x, f32(row_end - row_first));
  }
  var spreads = vec4f();
  for (var t = 0u; has_turn(t, lane); t++) {
    let gaps = in_row(own_four(at, t, lane) - centre, four_at(t, lane), 0);
    spreads += gaps * gaps;
  }
  return vec2f(centre, across_sums(vec2f(add_up(spreads))).x);
}

fn layer_norm_part(task: u32, lane: u32) {
  let own = moments_whole(task, open_row(task, lane)[0], lane);
  if lane == 0 { put_found(task, bitcast<vec4u>(vec4f(own, f32(row_end - row_first), 0))); }
}

fn moments_split(task: u32, at: u32, lane: u32) -> vec2f {
  let own = select(vec4f(), part_of(task, lane), lane < p.parts);
  let centre = div_f(across_sums(vec2f(own.x * own.z)).x, f32(p.length));
  return vec2f(centre, across_sums(vec2f(own.y + own.z * (own.x - centre) * (own.x - centre))).x);
}

// A row's mean, and the factor that gives it unit variance.
fn row_moments(task: u32, at: u32, lane: u32) -> vec2f {
  let moments = moments_#(task, at, lane);
  return vec2f(moments.x, 1 / sqrt_f(moments.y / f32(p.length) + p.eps));
}

fn layer_norm_row(task: u32, lane: u32) {
  let at = open_row(task, lane);
  let moments = row_moments(task, at[0], lane);
  for (var t = 0u; has_turn(t, lane); t++) {
    let j = four_at(t, lane);
    store_x1(at[1], j, (own_four(at[0], t, lane) - moments.x) * moments.y * weights(j) + biases(j));
  }
}

// `x1` is the gradient. `x3` gets the terms of the weight's gradient.
fn layer_norm_grad_row(task: u32, lane: u32) {
  let at = open_row(task, lane);
  let moments = row_moments(task, at[0], lane);
  var means = vec2f();
  for (var t = 0u; has_turn(t, lane); t++) {
    let j = four_at(t, lane);
    let grad = row_grads(at[1], j) * weights(j);
    means += vec2f(add_up(in_row(grad, j, 0)), add_up(in_row(grad * ((own_four(at[0], t, lane) - moments.x) * moments.y), j, 0)));
  }
  means = across_sums(means) / f32(p.length);
  for (var t = 0u; has_turn(t, lane); t++) {
    let j = four_at(t, lane);
    let normalised = (own_four(at[0], t, lane) - moments.x) * moments.y;
    let grad = row_grads(at[1], j);
    store_x2(at[2], j, (grad * weights(j) - select(0, means.x, CENTER) - normalised * means.y) * moments.y);
    store_x3(at[3], j, grad * normalised);
  }
}

// A row's class, or the number of classes if it has none.
fn class_of(row: u32) -> u32 {
  if all(classes(row) == i_to_l(i32(p.ignored))) { return p.length; }
  return checked(classes(row), p.length);
}

fn cross_entropy_row(row: u32, lane: u32) {
  let at = open_row(row, lane)[0];
  let shift = shifted_total(at, lane, false);
  if lane > 0 { return; }
  let own = class_of(row);
  put_loss(row, select(0, in_order(shift.x - x0(at + own * p.step0)) + ln_f(shift.y), own < p.length));
  put_counted(row, f32(own < p.length));
}

fn cross_entropy_grad_row(row: u32, lane: u32) {
  let at = open_row(row, lane);
  let shift = shifted_total(at[0], lane, true);
  let own = class_of(row);
  for (var t = 0u; has_turn(t, lane); t++) {
    let j = four_at(t, lane);
    let share = own_powers(at[0], t, lane, shift.x) / shift.y;
    store_x1(at[1], j, select(vec4f(), (share - vec4f(four_from(j) == vec4u(own))) * grads(row), own < p.length));
  }
}
