// Fused optimiser steps.

// A step whose number is 0 is one that a `GradScaler` skips.
fn adam_step(first: u32) {
  if step_number(0) == 0 { return; }
  let lr = learning_rate(0);
  let rate = lr / -expm1_f(step_number(0) * p.log1);
  let correction = inverseSqrt(-expm1_f(step_number(0) * p.log2));
  for (var i = first; i < p.vectors; i += p.count) {
    var weights = load_parameter(i);
    var grads = load_grad(i);
    if PENALISES { grads += weights * p.decay; }
    if DECOUPLED { weights *= 1 - lr * p.decay; }
    let old = load_mean(i);
    let means = old + (grads - old) * p.fresh1;
    let squares = load_square(i) * p.beta2 + grads * grads * p.fresh2;
    store_parameter(i, weights - means * rate / (sqrt(squares) * correction + p.eps));
    // As on the CPU, moments end at the edge of the normal range.
    store_mean(i, select(means, vec4f(), abs(means) < vec4f(1.88e-37)));
    store_square(i, select(squares, vec4f(), squares < vec4f(1.88e-37)));
  }
}
