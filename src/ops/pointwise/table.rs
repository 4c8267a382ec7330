//! Every pointwise op with its formula. A parameter, such as a slope or a bound, is one more input.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::{Form, Formula, Integer, MAX_ARITY, Real, Typing, Visitor, leading, pointwise, spare, special};
use crate::ops::{Exposure, Spec};

/// √(2/π), the scale inside the tanh form of GELU.
const GELU_SCALE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBIC: f64 = 0.044715;

#[inline(always)]
fn normal_cdf<V: Real>(x: V) -> V {
    (x * FRAC_1_SQRT_2).erf() * 0.5 + 0.5
}

#[inline(always)]
fn gelu_tanh<V: Real>(x: V) -> V {
    (x * (x * x * (GELU_SCALE * GELU_CUBIC) + GELU_SCALE)).tanh()
}

#[inline(always)]
fn hard_gate<V: Real>(x: V) -> V {
    (x + 3.0).at_least(0.0).at_most(6.0)
}

pointwise! {
    // Arithmetic
    /// The sum.
    Core Add "add" [input, other] Same { real: input + other; int: input.plus(other) }
    /// The difference.
    Core Sub "sub" [input, other] Numeric { real: input - other; int: input.minus(other) }
    /// `input + alpha * other`.
    Internal AddScaled "addScaled" [input, other, alpha] Same {
        real: input + other * alpha;
        int: input.plus(other.times(alpha));
    }
    /// The product.
    Root Mul "mul" [input, other] Same { real: input * other; int: input.times(other) }
    /// The true quotient.
    Core Div "div" [input, other] Float { real: input / other }
    /// The quotient, cut toward zero.
    Internal TruncDivide "truncDivide" [input, other] Division { real: (input / other).trunc(); int: input.quotient(other) }
    /// The quotient, rounded down.
    Root FloorDivide "floorDivide" [input, other] Division {
        scalar: special::floor_divide(input, other);
        spare: spare::quotient(input, other).floor();
        int: input.floor_quotient(other);
    }
    /// The remainder, with the divisor's sign.
    Root Remainder "remainder" [input, other] Division {
        scalar: special::remainder(input, other);
        spare: spare::remainder(input, other);
        int: input.minus(input.floor_quotient(other).times(other));
    }
    /// The remainder, with the dividend's sign.
    Root Fmod "fmod" [input, other] Division {
        scalar: libm::fmod(input, other);
        spare: spare::fmod(input, other);
        int: input.fmod(other);
    }
    /// `input` to the power `exponent`.
    Core Pow "pow" [input, exponent] Numeric {
        scalar: libm::pow(input, exponent);
        spare: spare::power(input, exponent);
        int: input.power(exponent);
    }
    /// The negation.
    Root Neg "neg" [input] Numeric { real: -input; int: I::ZERO.minus(input) }
    /// The absolute value.
    Root Abs "abs" [input] Numeric { real: input.abs(); int: input.less(I::ZERO).choose(I::ZERO.minus(input), input) }
    /// -1, 0 or 1; 0 for NaN.
    Root Sign "sign" [input] Same {
        real: input.gt(0.0).to_number() - input.lt(0.0).to_number();
        int: I::ZERO.less(input).minus(input.less(I::ZERO));
    }
    /// The magnitude of `input` with the sign of `other`.
    Root Copysign "copysign" [input, other] Float { real: input.copysign(other) }
    /// One over each element.
    Root Reciprocal "reciprocal" [input] Float { real: input.recip() }
    /// The square root.
    Root Sqrt "sqrt" [input] Float { real: input.sqrt() }
    /// One over the square root.
    Root Rsqrt "rsqrt" [input] Float { real: input.sqrt().recip() }
    /// The real cube root, of negatives too.
    Root Cbrt "cbrt" [input] Float { scalar: libm::cbrt(input); spare: (input.abs().ln() / 3.0).exp().copysign(input) }
    /// The length of the vector `(input, other)`, without overflow.
    Root Hypot "hypot" [input, other] Float {
        scalar: libm::hypot(input, other);
        spare: {
            let is_infinite = input.abs().eq(f64::INFINITY).or(other.abs().eq(f64::INFINITY));
            is_infinite.select(f64::INFINITY, (input * input + other * other).sqrt())
        };
    }
    /// `input + weight * (end - input)`, exact at both ends.
    Root Lerp "lerp" [input, end, weight] Float {
        real: weight.abs().lt(0.5).select(input + weight * (end - input), end + (end - input) * (weight - 1.0));
    }

    // Rounding
    /// Rounded down.
    Root Floor "floor" [input] Numeric { real: input.floor(); int: input }
    /// Rounded up.
    Root Ceil "ceil" [input] Numeric { real: input.ceil(); int: input }
    /// Cut toward zero.
    Root Trunc "trunc" [input] Numeric { real: input.trunc(); int: input }
    /// Rounded to the nearest whole number, ties to even.
    Core Round "round" [input] Numeric { real: input.round(); int: input }
    /// What is left after cutting toward zero.
    Root Frac "frac" [input] Float { real: input - input.trunc() }

    // Exponentials and logarithms
    /// e to the power of each element.
    Root Exp "exp" [input] Float { real: input.exp_inline() }
    /// 2 to the power of each element.
    Root Exp2 "exp2" [input] Float { scalar: libm::exp2(input) }
    /// `exp(input) - 1`, accurate near zero.
    Root Expm1 "expm1" [input] Float { real: input.exp_m1() }
    /// The natural logarithm.
    Root Log "log" [input] Float { real: input.ln() }
    /// The logarithm to base 2.
    Root Log2 "log2" [input] Float { scalar: libm::log2(input) }
    /// The logarithm to base 10.
    Root Log10 "log10" [input] Float { scalar: libm::log10(input) }
    /// `log(1 + input)`, accurate near zero.
    Root Log1p "log1p" [input] Float { real: input.ln_1p() }
    /// `log(exp(input) + exp(other))`, without overflow.
    Root Logaddexp "logaddexp" [input, other] Float {
        real: input.maximum(other) + input.eq(other).select(0.0, -(input - other).abs()).exp().ln_1p();
    }
    /// `input * log(other)`, which is 0 where `input` is, unless `other` is NaN.
    Root Xlogy "xlogy" [input, other] Float { real: input.eq(0.0).and(other.eq(other)).select(0.0, input * other.ln()) }
    /// The error function.
    Root Erf "erf" [input] Float { real: input.erf() }
    /// `1 - erf(input)`, accurate in the tail.
    Root Erfc "erfc" [input] Float { scalar: libm::erfc(input) }
    /// The inverse of `erf`.
    Root Erfinv "erfinv" [input] Float { scalar: special::erfinv(input); spare: spare::erfinv(input) }
    /// The logarithm of the gamma function's absolute value.
    Root Lgamma "lgamma" [input] Float { scalar: libm::lgamma(input) }
    /// Derivative number `order + 1` of `lgamma`.
    Internal Polygamma "polygamma" [input, order] Float { scalar: special::polygamma(input, order as u32) }

    // Angles
    /// The sine.
    Root Sin "sin" [input] Float { real: input.sin() }
    /// The cosine.
    Root Cos "cos" [input] Float { real: input.cos() }
    /// The tangent.
    Root Tan "tan" [input] Float { scalar: libm::tan(input); spare: spare::tan(input) }
    /// The inverse sine.
    Root Asin "asin" [input] Float { scalar: libm::asin(input); spare: spare::angle(input, spare::other_leg(input)) }
    /// The inverse cosine.
    Root Acos "acos" [input] Float { scalar: libm::acos(input); spare: spare::angle(spare::other_leg(input), input) }
    /// The inverse tangent.
    Root Atan "atan" [input] Float { scalar: libm::atan(input); spare: spare::angle(input, V::from(1.0)) }
    /// The angle of the point `(other, input)`.
    Root Atan2 "atan2" [input, other] Float { scalar: libm::atan2(input, other); spare: spare::angle(input, other) }
    /// The hyperbolic sine.
    Root Sinh "sinh" [input] Float {
        scalar: libm::sinh(input);
        spare: {
            let power = input.abs().exp();
            spare::odd(input, (power - power.recip()) * 0.5)
        };
    }
    /// The hyperbolic cosine.
    Root Cosh "cosh" [input] Float {
        scalar: libm::cosh(input);
        spare: {
            let power = input.abs().exp();
            (power + power.recip()) * 0.5
        };
    }
    /// The hyperbolic tangent.
    RootAndFunctional Tanh "tanh" [input] Float { real: input.tanh() }
    /// The inverse hyperbolic sine.
    Root Asinh "asinh" [input] Float {
        scalar: libm::asinh(input);
        spare: spare::odd(input, (input.abs() + (input * input + 1.0).sqrt()).ln());
    }
    /// The inverse hyperbolic cosine.
    Root Acosh "acosh" [input] Float {
        scalar: if input < 1.0 { f64::NAN } else { libm::acosh(input) };
        spare: (input + (input - 1.0).sqrt() * (input + 1.0).sqrt()).ln();
    }
    /// The inverse hyperbolic tangent.
    Root Atanh "atanh" [input] Float {
        scalar: libm::atanh(input);
        spare: spare::odd(input, ((input.abs() + 1.0) / (-input.abs() + 1.0)).ln() * 0.5);
    }

    // Comparison and selection
    /// Whether the two are equal.
    Root Eq "eq" [input, other] Predicate { real: input.eq(other).to_number(); int: input.equals(other) }
    /// Whether the two differ.
    Root Ne "ne" [input, other] Predicate { real: input.ne(other).to_number(); int: input.equals(other) ^ I::ONE }
    /// Whether `input` is less.
    Root Lt "lt" [input, other] Predicate { real: input.lt(other).to_number(); int: input.less(other) }
    /// Whether `input` is less or equal.
    Root Le "le" [input, other] Predicate { real: input.le(other).to_number(); int: other.less(input) ^ I::ONE }
    /// Whether `input` is greater.
    Root Gt "gt" [input, other] Predicate { real: input.gt(other).to_number(); int: other.less(input) }
    /// Whether `input` is greater or equal.
    Root Ge "ge" [input, other] Predicate { real: input.ge(other).to_number(); int: input.less(other) ^ I::ONE }
    /// The larger of the two, or NaN if either is.
    Root Maximum "maximum" [input, other] Same { real: input.maximum(other); int: input.larger(other) }
    /// The smaller of the two, or NaN if either is.
    Root Minimum "minimum" [input, other] Same { real: input.minimum(other); int: input.smaller(other) }
    /// `input` raised to `min`, then lowered to `max`.
    Core Clamp "clamp" [input, min, max] Same { real: input.maximum(min).minimum(max); int: input.larger(min).smaller(max) }
    /// `input` where the bool `condition` is set, and `other` elsewhere.
    Core Where "where" [condition, input, other] Selection {
        real: condition.ne(0.0).select(input, other);
        int: condition.choose(input, other);
    }

    // Logic and bits
    /// Whether both are non-zero.
    Root LogicalAnd "logicalAnd" [input, other] Predicate {
        real: input.ne(0.0).and(other.ne(0.0)).to_number();
        int: input.truth() & other.truth();
    }
    /// Whether either is non-zero.
    Root LogicalOr "logicalOr" [input, other] Predicate {
        real: input.ne(0.0).or(other.ne(0.0)).to_number();
        int: (input | other).truth();
    }
    /// Whether exactly one is non-zero.
    Root LogicalXor "logicalXor" [input, other] Predicate {
        real: input.ne(0.0).select(other.eq(0.0), other.ne(0.0)).to_number();
        int: input.truth() ^ other.truth();
    }
    /// Whether each element is zero.
    Root LogicalNot "logicalNot" [input] Predicate { real: input.eq(0.0).to_number(); int: input.equals(I::ZERO) }
    /// The bits set in both.
    Root BitwiseAnd "bitwiseAnd" [input, other] Bitwise { int: input & other }
    /// The bits set in either.
    Root BitwiseOr "bitwiseOr" [input, other] Bitwise { int: input | other }
    /// The bits set in exactly one.
    Root BitwiseXor "bitwiseXor" [input, other] Bitwise { int: input ^ other }
    /// `input` shifted left by `other` bits.
    Root BitwiseLeftShift "bitwiseLeftShift" [input, other] Bitwise { int: input.shift_left(other) }
    /// `input` shifted right by `other` bits, keeping its sign.
    Root BitwiseRightShift "bitwiseRightShift" [input, other] Bitwise { int: input.shift_right(other) }

    // Activations
    /// `max(input, 0)`, keeping NaN.
    Core Relu "relu" [input] Numeric { real: input.at_least(0.0); int: input.larger(I::ZERO) }
    /// The logistic function.
    RootAndFunctional Sigmoid "sigmoid" [input] Float { real: input.sigmoid() }
    /// The logarithm of the logistic function, without overflow.
    Functional Logsigmoid "logsigmoid" [input] Float { real: -(-input).softplus() }
    /// `input * sigmoid(input)`.
    Core Silu "silu" [input] Float { real: input / ((-input).exp() + 1.0) }
    /// `input * tanh(softplus(input))`.
    Core Mish "mish" [input] Float { real: input * input.softplus().tanh() }
    /// `clamp(input + 3, 0, 6) / 6`.
    Core Hardsigmoid "hardsigmoid" [input] Float { real: hard_gate(input) / 6.0 }
    /// `input * hardsigmoid(input)`.
    Core Hardswish "hardswish" [input] Float { real: input * hard_gate(input) / 6.0 }
    /// `input` times the normal distribution function.
    Core Gelu "gelu" [input] Float { real: input * normal_cdf(input) }
    /// The tanh form of `gelu`.
    Core GeluTanh "geluTanh" [input] Float { real: input * (gelu_tanh(input) * 0.5 + 0.5) }
    /// `input` where it is positive, else `slope * input`.
    Core LeakyRelu "leakyRelu" [input, slope] Float { real: input.gt(0.0).select(input, input * slope) }
    /// `scale * input` where it is positive, else `floor * expm1(rate * input)`.
    Internal Elu "elu" [input, floor, scale, rate] Float {
        real: input.gt(0.0).select(input * scale, (input * rate).exp_m1() * floor);
    }
    /// `log(1 + exp(beta * input)) / beta`, or `input` past the threshold.
    Core Softplus "softplus" [input, beta, threshold] Float {
        real: (input * beta).gt(threshold).select(input, (input * beta).softplus() / beta);
    }

    // Fused gradients
    /// The gradient of a square.
    Internal SquareGrad "squareGrad" [grad, input] Float { real: grad * input * 2.0 }
    /// The gradient of `relu`, from its result.
    Internal ReluGrad "reluGrad" [grad, output] Float { real: output.le(0.0).select(0.0, grad) }
    /// The gradient of `tanh`, from its result.
    Internal TanhGrad "tanhGrad" [grad, output] Float { real: grad * (-output * output + 1.0) }
    /// The gradient of `sigmoid`, from its result.
    Internal SigmoidGrad "sigmoidGrad" [grad, output] Float { real: grad * output * (-output + 1.0) }
    /// The gradient of `silu`.
    Internal SiluGrad "siluGrad" [grad, input] Float {
        real: {
            let gate = input.sigmoid();
            grad * gate * (input * (-gate + 1.0) + 1.0)
        };
    }
    /// The gradient of `gelu`.
    Internal GeluGrad "geluGrad" [grad, input] Float {
        real: grad * (normal_cdf(input) + input * (input * input * -0.5).exp() * (GELU_SCALE / 2.0));
    }
    /// The gradient of `geluTanh`.
    Internal GeluTanhGrad "geluTanhGrad" [grad, input] Float {
        real: {
            let (tanh, slope) = (gelu_tanh(input), input * input * (3.0 * GELU_SCALE * GELU_CUBIC) + GELU_SCALE);
            grad * (tanh + 1.0 + input * (-tanh * tanh + 1.0) * slope) * 0.5
        };
    }
}
