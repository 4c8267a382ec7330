//! The arithmetic in which pointwise formulas are written. A back end implements it once, and gets every formula.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

/// Some floating-point lanes. A comparison gives a mask in the same type, for `select`, `and` and `or` alone.
pub trait Real:
    Copy
    + From<f64>
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
    fn lt(self, other: impl Into<Self>) -> Self;
    fn le(self, other: impl Into<Self>) -> Self;
    fn eq(self, other: impl Into<Self>) -> Self;
    fn ne(self, other: impl Into<Self>) -> Self;
    fn and(self, mask: Self) -> Self;
    fn or(self, mask: Self) -> Self;
    fn select(self, if_set: impl Into<Self>, if_clear: impl Into<Self>) -> Self;

    /// `bound` where `self` is below it, else `self`: a NaN in `self` stays, and one in `bound` is passed over.
    fn at_least(self, bound: impl Into<Self>) -> Self;
    /// The counterpart of [`Real::at_least`].
    fn at_most(self, bound: impl Into<Self>) -> Self;
    fn abs(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;
    /// To the nearest whole number, ties to even.
    fn round(self) -> Self;

    fn sqrt(self) -> Self;
    fn exp(self) -> Self;
    fn ln(self) -> Self;
    fn tanh(self) -> Self;
    fn erf(self) -> Self;
    fn sin(self) -> Self;
    fn cos(self) -> Self;

    /// `exp`, for a loop that does little else, and so is worth a copy of its code.
    #[inline(always)]
    fn exp_inline(self) -> Self {
        self.exp()
    }

    #[inline(always)]
    fn gt(self, other: impl Into<Self>) -> Self {
        other.into().lt(self)
    }

    #[inline(always)]
    fn ge(self, other: impl Into<Self>) -> Self {
        other.into().le(self)
    }

    #[inline(always)]
    fn nan_mask(self) -> Self {
        self.ne(self)
    }

    /// A mask as 1 and 0.
    #[inline(always)]
    fn to_number(self) -> Self {
        self.and(Self::from(1.0))
    }

    #[inline(always)]
    fn recip(self) -> Self {
        Self::from(1.0) / self
    }

    /// The larger of two, or NaN if either is.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        self.at_least(other).or(other.nan_mask())
    }

    /// The smaller of two, or NaN if either is.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        self.at_most(other).or(other.nan_mask())
    }

    #[inline(always)]
    fn sigmoid(self) -> Self {
        ((-self).exp() + 1.0).recip()
    }

    /// ln(1 + x). Scaling by x / (u − 1) undoes the rounding of u = 1 + x.
    #[inline(always)]
    fn ln_1p(self) -> Self {
        let u = self + 1.0;
        u.eq(1.0).or(u.eq(f64::INFINITY)).select(self, u.ln() * (self / (u - 1.0)))
    }

    /// exp(x) − 1. Near zero that cancels, so there it is the Padé approximant of degree 6, which is exact to 4e-17.
    #[inline(always)]
    fn exp_m1(self) -> Self {
        let square = self * self;
        let even = ((square + 840.0) * square + 75_600.0) * square + 665_280.0;
        let odd = (square * 42.0 + 10_080.0) * square + 332_640.0;
        self.abs().lt(0.5).select(self * ((odd + odd) / (even - self * odd)), self.exp() - 1.0)
    }

    /// ln(1 + exp(x)), without overflow.
    #[inline(always)]
    fn softplus(self) -> Self {
        self.at_least(0.0) + (-self.abs()).exp().ln_1p()
    }
}

/// An integer whose arithmetic wraps. A comparison gives 1 or 0. Division by zero gives zero; the op refuses it.
pub trait Integer:
    Copy + Not<Output = Self> + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self>
{
    const ZERO: Self;
    const ONE: Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// Cut toward zero.
    fn quotient(self, other: Self) -> Self;
    /// A negative exponent gives the power cut toward zero.
    fn power(self, exponent: Self) -> Self;
    /// A count outside the type's bits shifts everything out.
    fn shift_left(self, count: Self) -> Self;
    fn shift_right(self, count: Self) -> Self;
    fn less(self, other: Self) -> Self;
    fn equals(self, other: Self) -> Self;
    /// Any value but zero counts as set.
    fn choose(self, if_set: Self, if_clear: Self) -> Self;

    /// 1 for any value but zero.
    #[inline(always)]
    fn truth(self) -> Self {
        self.choose(Self::ONE, Self::ZERO)
    }

    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        self.less(other).choose(other, self)
    }

    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        other.less(self).choose(other, self)
    }

    /// The remainder with the dividend's sign.
    fn fmod(self, other: Self) -> Self {
        self.minus(self.quotient(other).times(other))
    }

    fn floor_quotient(self, other: Self) -> Self {
        self.quotient(other).minus(self.fmod(other).truth() & (self ^ other).less(Self::ZERO))
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            const ZERO: Self = 0;
            const ONE: Self = 1;

            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }

            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }

            fn quotient(self, other: Self) -> Self {
                if other == 0 { 0 } else { self.wrapping_div(other) }
            }

            fn power(self, mut exponent: Self) -> Self {
                if exponent < Self::ZERO {
                    let is_unit = self == 1 || self == !0;
                    return if is_unit && exponent & 1 != 0 { self } else { is_unit.into() };
                }
                let (mut base, mut result) = (self, Self::ONE);
                while exponent != 0 {
                    if exponent & 1 != 0 {
                        result = result.times(base);
                    }
                    (base, exponent) = (base.times(base), exponent >> 1);
                }
                result
            }

            #[inline(always)]
            fn less(self, other: Self) -> Self {
                (self < other).into()
            }

            #[inline(always)]
            fn equals(self, other: Self) -> Self {
                (self == other).into()
            }

            #[inline(always)]
            fn choose(self, if_set: Self, if_clear: Self) -> Self {
                if self != 0 { if_set } else { if_clear }
            }

            fn shift_left(self, count: Self) -> Self {
                self.unbounded_shl(u32::try_from(count).unwrap_or(u32::MAX))
            }

            fn shift_right(self, count: Self) -> Self {
                self.unbounded_shr(u32::try_from(count).unwrap_or(u32::MAX))
            }
        }
    )*};
}
integers!(u8, i32, i64, u64);
