//! Floats of eight bits and fewer, with the rounding and special values of `ml_dtypes`.

/// Which codes are not ordinary numbers, and so what overflow gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    /// The top exponent holds infinities and NaNs. Overflow gives an infinity.
    Ieee,
    /// The largest magnitude is NaN, which overflow gives.
    NanAtTop,
    /// The code of −0 is NaN, which overflow gives.
    NanAtNegativeZero,
    /// Every code is finite. Overflow saturates and NaN becomes a zero.
    None,
    /// No sign, zero or mantissa. Code 255 is NaN, which all that is out of range gives.
    PowersOfTwo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Minifloat {
    pub exponent_bits: u8,
    pub mantissa_bits: u8,
    pub bias: i8,
    pub specials: Specials,
}

/// 2 to the power `exponent`, for exponents in float64's normal range.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The power of two at or below a positive number.
fn exponent_of(magnitude: f64) -> i32 {
    (magnitude.to_bits() >> 52) as i32 - 1023
}

impl Minifloat {
    fn sign_bit(self) -> u32 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    /// The code of the largest finite magnitude.
    fn largest(self) -> u32 {
        let top = self.sign_bit() - 1;
        match self.specials {
            Specials::Ieee => top - (1 << self.mantissa_bits),
            Specials::NanAtTop | Specials::PowersOfTwo => top - 1,
            Specials::NanAtNegativeZero | Specials::None => top,
        }
    }

    pub fn decode(self, code: u8) -> f64 {
        let (code, mantissa_bits) = (code as u32, self.mantissa_bits as i32);
        let magnitude = code & (self.sign_bit() - 1);
        let (exponent, mantissa) = ((magnitude >> mantissa_bits) as i32, magnitude & ((1 << mantissa_bits) - 1));
        let value = if magnitude > self.largest() {
            if self.specials == Specials::Ieee && mantissa == 0 { f64::INFINITY } else { f64::NAN }
        } else if self.specials == Specials::NanAtNegativeZero && code == self.sign_bit() {
            f64::NAN
        } else if exponent == 0 && self.specials != Specials::PowersOfTwo {
            mantissa as f64 * power_of_two(1 - self.bias as i32 - mantissa_bits)
        } else {
            (mantissa + (1 << mantissa_bits)) as f64 * power_of_two(exponent - self.bias as i32 - mantissa_bits)
        };
        if code & self.sign_bit() == 0 { value } else { -value }
    }

    /// Rounds to the nearest code, ties to even.
    pub fn encode(self, value: f64) -> u8 {
        if self.specials == Specials::PowersOfTwo {
            return self.encode_power_of_two(value);
        }
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        let (mantissa_bits, lowest) = (self.mantissa_bits as i32, 1 - self.bias as i32);
        let magnitude = value.abs().min(power_of_two(64));
        let exponent = exponent_of(magnitude).max(lowest);
        let steps = (magnitude * power_of_two(mantissa_bits - exponent)).round_ties_even() as u32;
        let code = (((exponent - lowest) as u32) << mantissa_bits) + steps;
        let largest = self.largest();
        let code = match self.specials {
            Specials::Ieee if value.is_nan() => sign | (largest + 1) | (1 << (mantissa_bits - 1)),
            Specials::Ieee | Specials::NanAtTop => sign | code.min(largest + 1),
            Specials::NanAtNegativeZero if code > largest => self.sign_bit(),
            Specials::NanAtNegativeZero if code == 0 => 0,
            Specials::None if value.is_nan() => sign ^ self.sign_bit(),
            _ => sign | code.min(largest),
        };
        code as u8
    }

    fn encode_power_of_two(self, value: f64) -> u8 {
        if value.is_nan() || value <= 0.0 {
            return u8::MAX;
        }
        let rounds_up = (value.to_bits() >> 51) & 1;
        (exponent_of(value) + rounds_up as i32 + self.bias as i32).clamp(0, 255) as u8
    }
}

#[cfg(test)]
mod tests {
    use crate::dtype::{DType, Encoding};

    #[test]
    fn every_number_survives_a_round_trip() {
        for dtype in DType::ALL {
            let Encoding::Mini(format) = dtype.encoding() else { continue };
            for code in 0..(2 * format.sign_bit()).min(256) {
                let value = format.decode(code as u8);
                assert!(value.is_nan() || format.encode(value) == code as u8, "{dtype} code {code}");
            }
        }
    }
}
