// The higher transcendental functions of `margay.special` in float32. `linalg/src/special.rs` has them in float64, and
// these follow it wherever single precision allows.

fn erfcx(x: f32) -> f32 {
  if le_f(9, x) {
    let s = 0.5 / x / x;
    return div_f(0.564189584, x) * (1 - s * (1 - 3 * s * (1 - 5 * s * (1 - 7 * s))));
  }
  // The square of the leading bits is exact.
  let held = at_least_f(x, -10);
  let lead = from_bits(bitcast<u32>(held) & 0xfffff000);
  return select(in_order(scalar_erfc(held) * exp_f((held - lead) * (held + lead))) * exp_f(lead * lead), x, nan_f(x));
}

fn log_ndtr(x: f32) -> f32 {
  let t = x * 0.707106781;
  if lt_f(x, -1) { return ln_f(erfcx(-t) / 2) - in_order(x / 2) * x; }
  return ln1p_f(-scalar_erfc(t) / 2);
}

// A rational first guess, then Halley's method.
fn ndtri(chance: f32) -> f32 {
  if !(le_f(0, chance) & le_f(chance, 1)) { return not_a_number(); }
  let tail = select(1 - chance, chance, chance < 0.5);
  if !nonzero_f(tail) { return copysign_f(infinity(), chance - 0.5); }
  if chance == 0.5 { return 0; }
  let logged = ln_f(tail);
  let t = sqrt(-2 * logged);
  var x = (2.30753 + 0.27061 * t) / (1 + (0.99229 + 0.04481 * t) * t) - t;
  for (var k = 0; k < 3; k++) {
    let middle = (erf_f(x * 0.707106781) / 2 - in_order(tail - 0.5)) * exp_f(x * x / 2);
    let miss = 2.506628275 * select(erfcx(x * -0.707106781) / 2 - exp_f(logged + x * x / 2), middle, tail > 0.25);
    x -= miss / (1 + x * miss / 2);
  }
  return copysign_f(x, chance - 0.5);
}

// The modified Bessel function of the first kind, of order 0 or 1: its power series, or its asymptotic one.
fn bessel_i(n: f32, x: f32, is_scaled: bool) -> f32 {
  let size = abs(x);
  let side = select(1, copysign_f(1, x), n == 1);
  var sum = 1.0;
  if le_f(size, 12) {
    for (var k = 22.0; k > 0; k -= 1) { sum = 1 + sum * x * x / (4 * k * (k + n)); }
    return sum * select(1, x / 2, n == 1) * select(1, exp_f(-size), is_scaled);
  }
  if !is_finite(x) { return select(not_a_number(), 0, is_scaled & is_infinite(x)); }
  for (var k = 10.0; k > 0; k -= 1) { sum = 1 + sum * ((k - 0.5) * (k - 0.5) - n) / (2 * k) / size; }
  let growth = select(exp_f(size / 2), 1, is_scaled);
  return in_order(side * sum * 0.398942280 / sqrt_f(size) * growth) * growth;
}

// The Bessel functions of both kinds, of order 0 or 1, at a positive x.
fn bessel_pair(n: f32, x: f32) -> vec2f {
  if x > 10 {
    // Hankel's asymptotic series, whose terms turn a quarter of a circle each.
    var sum = vec2f(1, 0);
    for (var k = 12.0; k > 0; k -= 1) { sum = vec2f(1, 0) + vec2f(-sum.y, sum.x) * (n - (k - 0.5) * (k - 0.5)) / (2 * k) / x; }
    let phase = complex_times(vec2f(cos_f(x), sin_f(x)), vec2f(1 - 2 * n, -1));
    return complex_times(phase, sum) * 0.564189584 / sqrt_f(x);
  }
  // Miller's recurrence down the orders, with all rescaled at each step so that a small x cannot overflow. `sums` has
  // the even orders, which add up to 1, and Neumann's series for the second kind of order 0 and of order 1.
  var orders = vec2f(1, 0);
  var sums = vec3f();
  for (var k = 32; k > 0; k--) {
    let shrink = x / f32(2 * k);
    let lower = orders.x - shrink * orders.y;
    let weight = f32(2 - k % 4 * 2) / f32(k);
    sums *= shrink;
    if k % 2 == 0 { sums += vec3f(2 * shrink * orders.x, vec2f(shrink * orders.x, lower - shrink * orders.y) * weight); }
    orders = vec2f(lower, shrink * orders.x);
  }
  let whole = orders.x + sums.x;
  let j = orders / whole;
  let logged = ln_f(x) - 0.115931516;
  if n == 0 { return vec2f(j.x, 0.636619772 * (logged * j.x - 2 * sums.y / whole)); }
  return vec2f(j.y, 0.636619772 * (logged * j.y - j.x / x + sums.z / whole));
}

fn bessel_j(n: f32, x: f32) -> f32 {
  if !is_finite(x) { return select(0, x, nan_f(x)); }
  return bessel_pair(n, abs(x)).x * select(1, copysign_f(1, x), n == 1);
}

fn bessel_y(n: f32, x: f32) -> f32 {
  if !lt_f(0, x) { return select(not_a_number(), -infinity(), eq_f(x, 0)); }
  return select(bessel_pair(n, x).y, 0, is_infinite(x));
}

// exp(x) times the modified Bessel function of the second kind: the trapezoid rule on its integral over cosh t.
fn scaled_bessel_k(n: f32, x: f32) -> f32 {
  if !lt_f(0, x) { return select(not_a_number(), infinity(), eq_f(x, 0)); }
  if is_infinite(x) { return 0; }
  let root = sqrt_f(x);
  let width = min(0.5 / root, 0.25);
  var sum = 0.5;
  for (var k = 1.0; k < 400; k += 1) {
    let spread = root * scalar_sinh(k * width / 2);
    if spread > 3.5 { break; }
    sum += exp_f(-2 * spread * spread) * scalar_cosh(n * k * width);
  }
  return width * sum;
}

fn airy_ai(x: f32) -> f32 {
  if !is_finite(x) { return not_a_number(); }
  let phase = abs(x) * sqrt_f(abs(x)) * 0.666666667;
  if x > 1 { return sqrt_f(x) * 0.183776298 * scaled_bessel_k(0.333333333, phase) * exp_f(-phase); }
  if x > -5 {
    // The power series at 0 would cancel, so Taylor's series follows y″ = x y from there in five steps.
    let h = x / 5;
    var state = vec2f(0.355028054, -0.258819404 * h);
    for (var leg = 0.0; leg < 5; leg += 1) {
      var terms = vec3f(0, state);
      state.x += state.y;
      for (var k = 2.0; k < 18; k += 1) {
        terms = vec3f(terms.yz, h * h * h * (leg * terms.y + terms.x) / (k * (k - 1)));
        state += vec2f(1, k) * terms.z;
      }
    }
    return state.x;
  }
  var sum = vec2f(1, 0);
  for (var k = 14.0; k > 0; k -= 1) { sum = vec2f(1, 0) + conjugated(sum.yx) * (6 * k - 5) * (6 * k - 1) / (72 * k * phase); }
  let wave = complex_times(vec2f(cos_f(phase), sin_f(phase)), vec2f(1, -1));
  return complex_times(wave, sum).x * 0.398942280 / sqrt_f(sqrt_f(-x));
}

// The Euler–Maclaurin formula, for a positive offset.
fn zeta_from(x: f32, offset: f32) -> f32 {
  var sum = 0.0;
  var q = offset;
  for (var k = 1.0; (q < 6 + x) & (k < 200); k += 1) {
    let term = scalar_pow(q, -x);
    sum += term;
    q = offset + k;
    if le_f(term, 1e-9 * sum) { return sum; }
  }
  let lead = scalar_pow(q, 1 - x);
  var tail = 1 / (x - 1) + 0.5 / q;
  var term = x / (2 * q) / q;
  var bernoulli = array<f32, 5>(1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66);
  for (var j = 0; j < 5; j++) {
    let k = f32(2 * j + 2);
    tail += bernoulli[j] * term;
    term *= (x + k - 1) / ((k + 1) * q) * (x + k) / ((k + 2) * q);
  }
  return sum + lead * tail;
}

fn hurwitz_zeta(x: f32, q: f32) -> f32 {
  if le_f(x, 1) { return select(not_a_number(), infinity(), x == 1); }
  if is_infinite(x) | eq_f(q, infinity()) { return select(not_a_number(), scalar_pow(max(q, 0), -x), le_f(q, 1)); }
  if le_f(q, 0) & (floor_f(q) == q) { return infinity(); }
  if !are_numbers(x, q) { return not_a_number(); }
  if q > 0 { return zeta_from(x, q); }
  return zeta_from(x, q - floor(q)) + scalar_pow(-1, x) * (zeta_from(x, ceil(q) - q) - zeta_from(x, 1 - q));
}

// x / a − 1 − ln(x / a), which near x = a is a series, as its terms would cancel.
fn gamma_deviance(a: f32, x: f32) -> f32 {
  let gap = div_f(x - a, a);
  if abs(gap) > 0.6 { return gap - ln_f(div_f(x, a)); }
  let v = gap / (2 + gap);
  var odd = 0.0;
  for (var k = 23.0; k > 1; k -= 2) { odd = (odd + 1 / k) * v * v; }
  return v * (gap - 2 * odd);
}

// The regularised lower and upper incomplete gamma functions.
fn incomplete_gamma(a: f32, x: f32) -> vec2f {
  let is_edge = !nonzero_f(a) | !nonzero_f(x) | is_infinite(a) | is_infinite(x);
  if !(le_f(0, a) & le_f(0, x)) | (is_edge & (a == x)) { return vec2f(not_a_number()); }
  if is_edge { return select(vec2f(0, 1), vec2f(1, 0), x > a); }
  let deviance = gamma_deviance(a, x);
  let peak = exp_f(-a * deviance) * 0.398942280;
  if a > 1000 {
    // Temme's uniform expansion.
    let eta = clamp(copysign_f(sqrt_f(2 * deviance), x - a), -0.5, 0.5);
    let first = (((3.52733686e-4 * eta + 1.15740741e-3) * eta - 0.0148148148) * eta + 0.0833333333) * eta - 0.333333333;
    let rest = peak / sqrt_f(a) * (first - (1.85185185e-3 + 3.47222222e-3 * eta) / a);
    let z = copysign_f(sqrt_f(a * deviance), x - a);
    return vec2f(scalar_erfc(-z) / 2 - rest, scalar_erfc(z) / 2 + rest);
  }
  // xᵃ exp(−x) / Γ(a + 1), which for a large a is Stirling's formula.
  let near_zero = ((((0.169557177 * a - 0.207385551) * a + 0.270580808) * a - 0.400685634) * a + 0.822467033) * a - 0.577215665;
  let logged = a * ln_f(x) - select(lgamma_positive(a + 1), a * near_zero, a < 0.1);
  let stirling = ((7.93650794e-4 / (a * a) - 2.77777778e-3) / (a * a) + 8.33333333e-2) / a;
  let factor = select(exp_f(logged - x), peak / sqrt_f(a) * exp_f(-stirling), a >= 8);
  let depth = ceil(40 + 6 * sqrt(a));
  var sum = 0.0;
  if x >= a + 1 {
    // Legendre's continued fraction.
    for (var k = depth; k > 0; k -= 1) { sum = k * (a - k) / (in_order(x - a) + 2 * k + 1 + sum); }
    let upper = a * factor / (in_order(x - a) + 1 + sum);
    return vec2f(1 - upper, upper);
  }
  for (var k = depth; k > 0; k -= 1) { sum = (sum + 1) * x / (a + k); }
  let lower = factor * (sum + 1);
  if a >= 1 { return vec2f(lower, 1 - lower); }
  // The lower one is too near 1 to subtract.
  sum = 0;
  for (var k = 16.0; k > 0; k -= 1) { sum = (sum + 1 / (a + k)) * -x / k; }
  return vec2f(lower, -expm1_f(logged) - a * exp_f(logged) * sum);
}

const CHEBYSHEV = 0;
const HERMITE_H = 1;
const HERMITE_HE = 2;
const LAGUERRE = 3;
const LEGENDRE = 4;

// A polynomial of a family, from that of degree 1. The values are kept small, and their exponent apart, so that an
// overflow ends as an infinity of the right sign.
fn orthogonal_polynomial(family: i32, x: f32, degree: f32, first: f32) -> f32 {
  if lt_f(degree, 1) { return f32(degree > -1); }
  if lt_f(1e6, degree) { fault(vec2u(), 0); return 0; }
  var values = vec2f(first, 1);
  var exponent = 0;
  for (var k = 1.0; le_f(k + 1, degree); k += 1) {
    let excess = clamp(i32(size_bits(values.x) >> 23) - 126, 0, 126);
    values *= from_bits(u32(127 - excess) << 23);
    exponent += excess;
    var next = 2 * x * values.x - values.y;
    if family == HERMITE_H { next = 2 * (x * values.x - k * values.y); }
    if family == HERMITE_HE { next = x * values.x - k * values.y; }
    if family == LAGUERRE { next = div_f((2 * k + 1 - x) * values.x - k * values.y, k + 1); }
    if family == LEGENDRE { next = div_f((2 * k + 1) * x * values.x - k * values.y, k + 1); }
    values = vec2f(next, values.x);
  }
  return scale_by(values.x, exponent);
}
