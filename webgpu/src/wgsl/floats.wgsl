// The basic steps of float formulas. A shader compiler may assume that there is no NaN, so that is tested by its bits;
// and WGSL allows its elementary functions to be rough, so these are the CPU's polynomials.

fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }

// XOR with a uniform that is always 0, so that fast-math cannot simplify the value. Otherwise a GPU's compiler may fold
// away what follows from a constant infinity, turn a test of bits into a test of floats, or regroup arithmetic.
fn hidden(bits: u32) -> u32 { return bits ^ select(p.zero, 0, SOFTWARE); }
fn in_order(x: f32) -> f32 { return from_bits(hidden(bitcast<u32>(x))); }
// Keeps the rounding of an operand of a subtraction. Without it, even a software adapter turns (x + 1) − 1 into x.
fn as_rounded(x: f32) -> f32 { return from_bits(bitcast<u32>(x) ^ p.zero); }

fn not_a_number() -> f32 { return from_bits(hidden(0x7fc00000)); }
fn infinity() -> f32 { return from_bits(hidden(0x7f800000)); }
fn size_bits(x: f32) -> u32 { return bitcast<u32>(x) & hidden(0x7fffffff); }
fn nan_f(x: f32) -> bool { return size_bits(x) > 0x7f800000; }
fn is_infinite(x: f32) -> bool { return size_bits(x) == 0x7f800000; }
fn is_finite(x: f32) -> bool { return size_bits(x) < 0x7f800000; }
fn is_negative(x: f32) -> bool { return bitcast<i32>(x) < 0; }
fn are_numbers(a: f32, b: f32) -> bool { return max(size_bits(a), size_bits(b)) <= 0x7f800000; }
fn nonzero_f(x: f32) -> bool { return size_bits(x) != 0; }

fn add_f(a: f32, b: f32) -> f32 { return a + b; }
fn sub_f(a: f32, b: f32) -> f32 { return a - b; }
fn mul_f(a: f32, b: f32) -> f32 { return a * b; }
fn neg_f(x: f32) -> f32 { return from_bits(bitcast<u32>(x) ^ 0x80000000); }
fn abs_f(x: f32) -> f32 { return from_bits(size_bits(x)); }
fn copysign_f(x: f32, s: f32) -> f32 { return from_bits(size_bits(x) | (bitcast<u32>(s) & 0x80000000)); }
fn lt_f(a: f32, b: f32) -> bool { return (a < b) & are_numbers(a, b); }
fn le_f(a: f32, b: f32) -> bool { return (a <= b) & are_numbers(a, b); }
fn eq_f(a: f32, b: f32) -> bool { return (a == b) & are_numbers(a, b); }
fn ne_f(a: f32, b: f32) -> bool { return !eq_f(a, b); }
fn at_least_f(x: f32, bound: f32) -> f32 { return select(x, bound, lt_f(x, bound)); }
fn at_most_f(x: f32, bound: f32) -> f32 { return select(x, bound, lt_f(bound, x)); }

// From 2²³ on, a float is a whole number, an infinity or NaN.
fn whole_or(x: f32, rounded: f32) -> f32 { return select(x, copysign_f(rounded, x), size_bits(x) < 0x4b000000); }
fn floor_f(x: f32) -> f32 { return whole_or(x, floor(x)); }
fn ceil_f(x: f32) -> f32 { return whole_or(x, ceil(x)); }
fn trunc_f(x: f32) -> f32 { return whole_or(x, trunc(x)); }
fn round_f(x: f32) -> f32 { return whole_or(x, round(x)); }

// A GPU's quotient and square root may be 2 ULP off, which would make 6 / 3 less than 2. One Newton step corrects them.
fn div_f(a: f32, b: f32) -> f32 {
  if SOFTWARE { return a / b; }
  // It multiplies by a reciprocal, which past 2¹²⁶ is flushed to zero.
  let scale = select(1, 0.25, size_bits(b) > 0x7e800000);
  let above = in_order(a * scale);
  let below = in_order(b * scale);
  let rough = in_order(above / below);
  let mended = rough + fma(-rough, below, above) / below;
  return select(rough, mended, is_finite(mended) & nonzero_f(rough));
}

fn sqrt_f(x: f32) -> f32 {
  let rough = in_order(sqrt(x));
  let mended = select(rough + fma(-rough, rough, x) * 0.5 / rough, rough, SOFTWARE);
  return select(select(x, not_a_number(), x < 0), mended, is_finite(x) & (x > 0));
}

// x·2ⁿ, in two halves, as n runs past both ends of the exponent's range.
fn scale_by(x: f32, n: i32) -> f32 {
  let held = clamp(n, -252, 254);
  return in_order(x * from_bits(u32((held >> 1) + 127) << 23)) * from_bits(u32(held - (held >> 1) + 127) << 23);
}

// exp(r) − 1, for r within ±½ ln 2.
fn exp_near_zero(r: f32) -> f32 {
  return ((((0.001381456 * r + 0.008368735) * r + 0.04166839) * r + 0.16666521) * r + 0.49999994) * r * r + r;
}

fn exp_f(x: f32) -> f32 {
  let held = clamp(x, -104, 89);
  let n = round(held * 1.442695041);
  let r = fma(n, 2.12194440e-4, in_order(fma(n, -0.693359375, held)));
  return select(scale_by(exp_near_zero(r) + 1, i32(n)), x, nan_f(x));
}

fn expm1_f(x: f32) -> f32 { return select(exp_f(x) - 1, exp_near_zero(x), lt_f(abs(x), 0.34)); }

// ln(1 + f), for 1 + f between √½ and √2.
fn ln_near_one(f: f32) -> f32 {
  let high = ((-0.07636322 * f + 0.1276366) * f - 0.131605) * f + 0.14201504;
  return (((((high * f - 0.16623302) * f + 0.20001236) * f - 0.25000823) * f + 0.3333333) * f - 0.5) * f * f + f;
}

// A positive x as 2ⁿ (1 + f): n and ln(1 + f). A subnormal goes by its bits, as arithmetic may flush it.
fn ln_parts(x: f32) -> vec2f {
  let subnormal = size_bits(x) < 0x800000;
  let bits = bitcast<i32>(select(x, f32(size_bits(x)), subnormal));
  let n = (bits - 0x3f3504f3) >> 23;
  return vec2f(f32(n - select(0, 149, subnormal)), ln_near_one(in_order(bitcast<f32>(bits - (n << 23)) - 1)));
}

// A logarithm of x: `value`, unless x is no positive number.
fn logarithm_or(x: f32, value: f32) -> f32 {
  if !nonzero_f(x) { return -infinity(); }
  return select(select(x, value, is_finite(x)), not_a_number(), is_negative(x));
}

fn ln_f(x: f32) -> f32 {
  let parts = ln_parts(x);
  return logarithm_or(x, fma(parts.x, 0.693359375, fma(parts.x, -2.12194440e-4, parts.y)));
}

fn ln1p_f(x: f32) -> f32 { return select(ln_f(1 + x), ln_near_one(x), lt_f(-0.29, x) & (x < 0.41)); }

fn saturating(x: f32, limit: f32, value: f32) -> f32 {
  return select(copysign_f(select(min(value, 1), 1, abs(x) >= limit), x), x, nan_f(x));
}

fn tanh_f(x: f32) -> f32 {
  let s = x * x;
  let above = (((1.3354653e-8 * s + 2.0609075e-5) * s + 0.0034955875) * s + 0.13381025) * s + 1;
  let below = (((7.7765543e-7 * s + 0.00032856342) * s + 0.02587698) * s + 0.46714342) * s + 1;
  return saturating(x, 9, abs(x) * above / below);
}

fn erf_f(x: f32) -> f32 {
  let s = x * x;
  let above = ((((2.050085e-6 * s + 0.00028488386) * s + 0.0037656538) * s + 0.052748837) * s + 0.19040728) * s + 1.128379167;
  let below = ((((3.8091748e-5 * s + 0.001162545) * s + 0.014969289) * s + 0.11410946) * s + 0.5020768) * s + 1;
  return saturating(x, 3.92, abs(x) * above / below);
}

// A size as whole quarter turns, and the rest within ±π/4. A large one is multiplied by the bits of 2/π that matter to it.
fn quarter_turns(size: f32) -> vec2f {
  if size < 3000 {
    let n = round(size * 0.636619772);
    let rest = in_order(fma(n, -4.837512969970703e-4, in_order(fma(n, -1.5703125, size))));
    return vec2f(n, fma(n, -2.563344151594519e-12, in_order(fma(n, -7.549533620476723e-8, rest))));
  }
  var digits = array<u32, 8>(0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab);
  let first = (size_bits(size) >> 23) - 120;
  var part = vec3u();
  for (var j = 0u; j < 3; j++) {
    part[j] = shift_left_l(vec2u(digits[first / 32 + j + 1], digits[first / 32 + j]), vec2u(first % 32, 0)).y;
  }
  let mantissa = (size_bits(size) & 0x7fffff) | 0x800000;
  let turns = add_l(mul_l(vec2u(mantissa, 0), part.yx), vec2u(mul_wide(mantissa, part.z).y, 0));
  let n = (turns.y + 0x20000000) >> 30;
  return vec2f(f32(n), l_to_f(vec2u(turns.x, turns.y - (n << 30))) * 3.4061215800865545e-19);
}

// For an angle within ±π/4.
fn sine_and_cosine(r: f32) -> vec2f {
  let s = r * r;
  let odd = r + r * s * (((2.75573192e-6 * s - 1.98412698e-4) * s + 8.33333333e-3) * s - 0.166666667);
  let even = 1 + s * ((((-2.75573192e-7 * s + 2.48015873e-5) * s - 1.38888889e-3) * s + 4.16666667e-2) * s - 0.5);
  return vec2f(odd, even);
}

// The sine of |x| and some more quarter turns.
fn sine_after(x: f32, more: u32) -> f32 {
  if !is_finite(x) { return not_a_number(); }
  let turns = quarter_turns(abs(x));
  let n = u32(turns.x) + more;
  let near = sine_and_cosine(turns.y);
  return select(near.x, near.y, n % 2 == 1) * select(1.0, -1.0, n % 4 >= 2);
}

fn sin_f(x: f32) -> f32 { return sine_after(x, 0) * copysign_f(1, x); }
fn cos_f(x: f32) -> f32 { return sine_after(x, 1); }
