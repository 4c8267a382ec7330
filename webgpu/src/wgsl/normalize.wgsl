// Kernels on rows that some lanes share. `x0` is the row that is normalised.

fn add_pairs(a: vec2f, b: vec2f) -> vec2f { return a + b; }

// The largest element of a row, and the sum of exp(x − that), which a NaN reaches.
fn shifted_total(at: u32, lane: u32) -> vec2f {
  var top = -infinity();
  for (var j = lane; j < p.length; j += LANES) { top = at_least_f(top, x0(at + j * p.step0)); }
  top = across_top(top);
  var total = 0.0;
  for (var j = lane; j < p.length; j += LANES) { total += exp_f(x0(at + j * p.step0) - top); }
  return vec2f(top, across_sums(vec2f(total)).x);
}

fn softmax_row(row: u32, lane: u32) {
  let at = line(row);
  let found = shifted_total(at[0], lane);
  let factor = select(div_f(1, found.y), ln_f(found.y), LOG);
  for (var j = lane; j < p.length; j += LANES) {
    let shifted = in_order(x0(at[0] + j * p.step0) - found.x);
    if LOG { put_x1(at[1] + j * p.step1, shifted - factor); } else { put_x1(at[1] + j * p.step1, exp_f(shifted) * factor); }
  }
}

// `x0` is the result of the softmax, and `x1` its gradient.
fn softmax_grad_row(row: u32, lane: u32) {
  let at = line(row);
  var total = 0.0;
  for (var j = lane; j < p.length; j += LANES) { total += x1(at[1] + j * p.step1) * select(x0(at[0] + j * p.step0), 1, LOG); }
  total = across_sums(vec2f(total)).x;
  for (var j = lane; j < p.length; j += LANES) {
    let value = x0(at[0] + j * p.step0);
    let grad = x1(at[1] + j * p.step1);
    put_x2(at[2] + j * p.step2, select(value * (grad - total), grad - exp_f(value) * total, LOG));
  }
}

// A row's mean, and the factor that gives it unit variance. A second pass takes the variance around the mean.
fn row_moments(at: u32, lane: u32) -> vec2f {
  var centre = 0.0;
  if CENTER {
    for (var j = lane; j < p.length; j += LANES) { centre += x0(at + j * p.step0); }
    centre = div_f(across_sums(vec2f(centre)).x, f32(p.length));
  }
  var spread = 0.0;
  for (var j = lane; j < p.length; j += LANES) {
    let gap = x0(at + j * p.step0) - centre;
    spread += gap * gap;
  }
  return vec2f(centre, 1 / sqrt_f(across_sums(vec2f(spread)).x / f32(p.length) + p.eps));
}

fn layer_norm_row(row: u32, lane: u32) {
  let at = line(row);
  let moments = row_moments(at[0], lane);
  for (var j = lane; j < p.length; j += LANES) {
    put_x1(at[1] + j * p.step1, (x0(at[0] + j * p.step0) - moments.x) * moments.y * weight(j) + bias(j));
  }
}

// `x1` is the gradient. `x3` gets the terms of the weight's gradient.
fn layer_norm_grad_row(row: u32, lane: u32) {
  let at = line(row);
  let moments = row_moments(at[0], lane);
  var means = vec2f();
  for (var j = lane; j < p.length; j += LANES) {
    means += x1(at[1] + j * p.step1) * weight(j) * vec2f(1, (x0(at[0] + j * p.step0) - moments.x) * moments.y);
  }
  means = across_sums(means) / f32(p.length);
  for (var j = lane; j < p.length; j += LANES) {
    let normalised = (x0(at[0] + j * p.step0) - moments.x) * moments.y;
    let grad = x1(at[1] + j * p.step1);
    put_x2(at[2] + j * p.step2, (grad * weight(j) - select(0, means.x, CENTER) - normalised * means.y) * moments.y);
    put_x3(at[3] + j * p.step3, grad * normalised);
  }
}

// A row's class, or the number of classes if it has none.
fn class_of(row: u32) -> u32 {
  if all(classes(row) == i_to_l(i32(p.ignored))) { return p.length; }
  return checked(classes(row), p.length);
}

fn cross_entropy_row(row: u32, lane: u32) {
  let at = line(row)[0];
  let found = shifted_total(at, lane);
  if lane > 0 { return; }
  let own = class_of(row);
  put_loss(row, select(0, in_order(found.x - x0(at + own * p.step0)) + ln_f(found.y), own < p.length));
  put_counted(row, f32(own < p.length));
}

fn cross_entropy_grad_row(row: u32, lane: u32) {
  let at = line(row);
  let found = shifted_total(at[0], lane);
  let own = class_of(row);
  for (var j = lane; j < p.length; j += LANES) {
    let share = exp_f(x0(at[0] + j * p.step0) - found.x) / found.y;
    put_x1(at[1] + j * p.step1, select(0, (share - f32(j == own)) * grads(row), own < p.length));
  }
}
