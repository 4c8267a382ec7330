// In float32, the pointwise ops that the CPU computes with float64 library functions.

// Exact: a long division of the mantissas.
fn scalar_fmod(a: f32, b: f32) -> f32 {
  if !is_finite(a) | nan_f(b) | !nonzero_f(b) { return not_a_number(); }
  let sizes = vec2u(size_bits(a), size_bits(b));
  if sizes.x < sizes.y { return a; }
  let exponents = max(sizes >> vec2u(23), vec2u(1));
  let mantissas = sizes - ((exponents - 1) << vec2u(23));
  var rest = mantissas.x % mantissas.y;
  for (var left = exponents.x - exponents.y; left > 0; left -= min(left, 8)) { rest = (rest << min(left, 8)) % mantissas.y; }
  return copysign_f(scale_by(f32(rest), i32(exponents.y) - 150), a);
}

fn has_other_sign(rest: f32, b: f32) -> bool { return nonzero_f(rest) & (is_negative(rest) != is_negative(b)); }

fn scalar_remainder(a: f32, b: f32) -> f32 {
  let rest = scalar_fmod(a, b);
  return select(rest, rest + b, has_other_sign(rest, b));
}

fn scalar_floorDivide(a: f32, b: f32) -> f32 {
  if !nonzero_f(b) { return a / b; }
  let rest = scalar_fmod(a, b);
  let quotient = round_f(div_f(a - rest, b) - f32(has_other_sign(rest, b)));
  return select(copysign_f(0, a / b), quotient, nonzero_f(quotient));
}

// 2 to the power of a whole number and a rest.
fn exp2_parts(whole: f32, rest: f32) -> f32 {
  let n = round(rest);
  return scale_by(exp_near_zero(in_order(rest - n) * 0.693147181) + 1, i32(clamp(whole + n, -300, 300)));
}

fn scalar_exp2(x: f32) -> f32 { return select(exp2_parts(0, clamp(x, -300, 300)), x, nan_f(x)); }

fn scalar_pow(x: f32, y: f32) -> f32 {
  if eq_f(x, 1) | !nonzero_f(y) | (eq_f(x, -1) & is_infinite(y)) { return 1; }
  let is_whole = floor_f(y) == y;
  if !are_numbers(x, y) | (!is_whole & is_finite(x) & (x < 0)) { return not_a_number(); }
  let size = abs(x);
  var value = 1.0;
  if !is_finite(x) | !nonzero_f(x) | is_infinite(y) {
    value = select(0, infinity(), (size > 1) == (y > 0));
  } else if is_whole & (abs(y) <= 32) & (abs(y * log2(size)) < 120) {
    // Small whole powers are exact where they can be.
    var base = size;
    for (var n = u32(abs(y)); n > 0; n >>= 1) { value *= select(1, base, n % 2 == 1); base *= select(1, base, n > 1); }
    value = select(value, div_f(1, value), y < 0);
  } else {
    // The leading bits of y times the exponent of x are exact.
    let parts = ln_parts(size);
    let held = clamp(y, -1e12, 1e12);
    let high = from_bits(bitcast<u32>(held) & 0xfffff000);
    let whole = round(high * parts.x);
    value = exp2_parts(whole, in_order(high * parts.x - whole) + in_order(held - high) * parts.x + held * parts.y * 1.442695041);
  }
  return select(value, copysign_f(value, x), is_whole & is_finite(y) & (floor_f(y * 0.5) != y * 0.5));
}

fn scalar_log2(x: f32) -> f32 { return logarithm_or(x, dot(ln_parts(x), vec2f(1, 1.442695041))); }

fn scalar_log10(x: f32) -> f32 {
  let parts = ln_parts(x);
  return logarithm_or(x, fma(parts.x, 0.30078125, dot(parts, vec2f(2.48745664e-4, 0.434294482))));
}

fn scalar_cbrt(x: f32) -> f32 {
  if !is_finite(x) | !nonzero_f(x) { return x; }
  let rough = exp_f(ln_f(abs(x)) / 3);
  return copysign_f(rough + (div_f(abs(x), rough * rough) - rough) / 3, x);
}

// The square of a float as three exact terms.
fn exact_square(x: f32) -> vec3f {
  let lead = from_bits(bitcast<u32>(x) & 0xfffff000);
  let rest = in_order(x - lead);
  return vec3f(lead * lead, 2 * lead * rest, rest * rest);
}

// A step of Newton's on the exact residual rounds it as float64 would.
fn scalar_hypot(a: f32, b: f32) -> f32 {
  if is_infinite(a) | is_infinite(b) { return infinity(); }
  let n = i32(max(size_bits(a), size_bits(b)) >> 23) - 127;
  let scaled = vec2f(scale_by(max(abs(a), abs(b)), -n), scale_by(min(abs(a), abs(b)), -n));
  let rough = sqrt_f(dot(scaled, scaled));
  let miss = exact_square(scaled.x) - exact_square(rough) + exact_square(scaled.y);
  let mended = select(rough + (miss.x + miss.y + miss.z) / (2 * rough), 0, rough == 0);
  return select(not_a_number(), scale_by(mended, n), are_numbers(a, b));
}

fn scalar_tan(x: f32) -> f32 { return div_f(sin_f(x), cos_f(x)); }

fn scalar_atan2(y: f32, x: f32) -> f32 {
  if !are_numbers(x, y) { return not_a_number(); }
  let steep = abs(y) > abs(x);
  var t = select(div_f(abs(y), abs(x)), div_f(abs(x), abs(y)), steep);
  if size_bits(x) == size_bits(y) { t = f32(nonzero_f(x)); }
  let s = t * t;
  let high = (((-0.00236410124 * s + 0.013414808) * s - 0.0357178208) * s + 0.0623689254) * s - 0.0865050165;
  var angle = t + t * s * ((((high * s + 0.110320908) * s - 0.142783515) * s + 0.199997285) * s - 0.333333316);
  if steep { angle = 1.570796327 - angle; }
  return copysign_f(select(angle, 3.141592654 - angle, is_negative(x)), y);
}

fn scalar_atan(x: f32) -> f32 { return scalar_atan2(x, 1); }
fn scalar_asin(x: f32) -> f32 { return scalar_atan2(x, sqrt_f((1 - x) * (1 + x))); }
fn scalar_acos(x: f32) -> f32 { return scalar_atan2(sqrt_f((1 - x) * (1 + x)), x); }

// Half of exp(size), which is finite for a little longer than exp(size).
fn half_exp(size: f32) -> f32 {
  let root = exp_f(size * 0.5);
  return select(exp_f(size) * 0.5, in_order(root * 0.5) * root, size > 80);
}

fn scalar_sinh(x: f32) -> f32 {
  let grown = expm1_f(abs(x));
  return copysign_f(select(half_exp(abs(x)), 0.5 * (grown + grown / (grown + 1)), lt_f(abs(x), 20)), x);
}

fn scalar_cosh(x: f32) -> f32 { return half_exp(abs(x)) + 0.5 * exp_f(-abs(x)); }

fn scalar_asinh(x: f32) -> f32 {
  let size = abs(x);
  let near = ln1p_f(size + size * size / (1 + sqrt_f(1 + size * size)));
  return copysign_f(select(ln_f(size) + 0.693147181, near, lt_f(size, 1e4)), x);
}

fn scalar_acosh(x: f32) -> f32 {
  let near = ln1p_f(in_order(x - 1) + sqrt_f((x - 1) * (x + 1)));
  return select(not_a_number(), select(ln_f(x) + 0.693147181, near, x < 1e4), le_f(1, x));
}

fn scalar_atanh(x: f32) -> f32 {
  return select(not_a_number(), copysign_f(0.5 * ln1p_f(2 * abs(x) / (1 - abs(x))), x), le_f(abs(x), 1));
}

fn scalar_erfc(x: f32) -> f32 {
  if !le_f(0.4, abs(x)) { return 1 - erf_f(x); }
  let size = min(abs(x), 11);
  let t = 2 / (2 + size);
  let u = t - 0.5;
  let high = (((-0.0634826974 * u + 0.0499000879) * u + 0.0965003408) * u - 0.103302596) * u - 0.171970692;
  let scaled = t * ((((high * u + 0.145756414) * u + 0.558942203) * u + 0.687160796) * u + 0.510791358);
  // The square of the leading bits is exact.
  let lead = from_bits(bitcast<u32>(size) & 0xfffff000);
  let tail = scaled * exp_f((lead - size) * (lead + size)) * exp_f(-lead * lead);
  return select(tail, 2 - tail, x < 0);
}

// A closed-form first guess, then Halley's method.
fn scalar_erfinv(y: f32) -> f32 {
  let size = abs(y);
  if !lt_f(size, 1) { return select(not_a_number(), copysign_f(infinity(), y), eq_f(size, 1)); }
  let logged = ln_f((1 - size) * (1 + size));
  let middle = 4.33074675 + logged / 2;
  var x = select(sqrt(sqrt(middle * middle - logged / 0.147) - middle), size * 0.886226925, size < 0.1);
  for (var round = 0; round < 3; round++) {
    let miss = select(in_order(1 - size) - scalar_erfc(x), erf_f(x) - size, size < 0.5);
    x -= miss / (1.128379167 * exp_f(-x * x) + x * miss);
  }
  return copysign_f(x, y);
}

// Stirling's series from 8 on; below that, steps to within ½ of 2, and the Taylor series there.
fn lgamma_positive(x: f32) -> f32 {
  if x >= 8 {
    let s = 1 / (x * x);
    return (x - 0.5) * (ln_f(x) - 1) + 0.418938533 + ((7.93650794e-4 * s - 2.77777778e-3) * s + 8.33333333e-2) / x;
  }
  let n = round(x);
  let z = in_order(x - n);
  var product = 1.0;
  for (var k = 2.0; k < n; k += 1) { product *= z + k; }
  var series = 0.0;
  var terms = array<f32, 12>(2.05072128e-5, -4.49262367e-5, 9.94575128e-5, -2.23154758e-4, 5.09669525e-4, -1.19275391e-3,
    2.89051033e-3, -7.38555103e-3, 0.0205808084, -0.0673523011, 0.322467033, 0.422784335);
  for (var k = 0; k < 12; k++) { series = (series + terms[k]) * z; }
  return series + ln_f(product) - select(0, ln1p_f(z), n < 2) - select(0, ln_f(z), n < 1);
}

fn scalar_lgamma(x: f32) -> f32 {
  if !is_finite(x) { return abs_f(x); }
  if x > 0 { return lgamma_positive(x); }
  return 1.144729886 - ln_f(abs(sin_f(3.141592654 * (x - round_f(x))))) - lgamma_positive(1 - x);
}

// As in `ops/pointwise/special.rs`. Past order 33 the factorial is no float32.
fn scalar_polygamma(start: f32, n: f32) -> f32 {
  let order = u32(n);
  let parity = select(-1.0, 1.0, order % 2 == 1);
  if nan_f(start) | (order > 33) | (is_infinite(start) & (start < 0)) { return not_a_number(); }
  if (start <= 0) & (floor_f(start) == start) {
    return select(select(-copysign_f(infinity(), start), not_a_number(), nonzero_f(start)), parity * infinity(), order > 0);
  }
  if is_infinite(start) { return select(start, 0, order > 0); }
  var x = select(start, 1 - start, start < 0);
  var factorial = 1.0;
  for (var k = 2.0; k <= n; k += 1) { factorial *= k; }
  var total = 0.0;
  for (; x < 6 + 2 * n; x += 1) { total += scalar_pow(x, -n - 1); }
  var term = scalar_pow(x, -n - 1);
  total += term / 2 + select(scalar_pow(x, -n) / max(n, 1), -ln_f(x), order == 0);
  term *= (n + 1) / (2 * x);
  var bernoulli = array<f32, 5>(1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66);
  for (var j = 0; j < 5; j++) {
    let k = f32(2 * j + 2);
    total += bernoulli[j] * term;
    term *= (n + k) * (n + k + 1) / ((k + 1) * (k + 2) * x) / x;
  }
  if start > 0 { return parity * factorial * total; }
  var powers = array<f32, 36>();
  powers[1] = 3.141592654;
  for (var j = 0u; j < order; j++) {
    var slopes = vec3f();
    for (var k = 0u; k <= order + 1; k++) {
      slopes = vec3f(f32(k + 1) * powers[k + 1], slopes.xy);
      powers[k] = -3.141592654 * (slopes.x + slopes.z);
    }
  }
  let rest = start - round(start);
  let cotangent = sin_f(3.141592654 * (0.5 - abs(rest))) / sin_f(3.141592654 * rest);
  var reflected = 0.0;
  for (var k = order + 2; k > 0; k--) { reflected = reflected * cotangent + powers[k - 1]; }
  return -factorial * total - reflected;
}
