//! Floats of eight bits and fewer, with the rounding and special values of `ml_dtypes`.

use super::halves::round_off;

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

/// 2 to the power `exponent`, for exponents in float32's normal range.
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

/// A format with `PowersOfTwo` is a float32's exponent alone.
pub fn decode_power_of_two(code: u8) -> f32 {
    // Code 0 is a subnormal float32 and code 255 a NaN. Both have the top mantissa bit.
    let mantissa = if code == 0 || code == u8::MAX { 1 << 22 } else { 0 };
    f32::from_bits(((code as u32) << 23) | mantissa)
}

/// Rounds to the nearest power, ties upward.
pub fn encode_power_of_two(value: f32) -> u8 {
    let bits = value.to_bits();
    let code = if bits < 3 << 21 { 0 } else { (bits.wrapping_add(1 << 22) >> 23).min(255) };
    (if value > 0.0 { code } else { 255 }) as u8
}

// The two codecs work out their constants first and then do not branch, so that loops over them vectorise.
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

    /// What separates a float32's biased exponent from this format's.
    fn rebias(self) -> u32 {
        ((127 - self.bias as i32) as u32) << 23
    }

    /// The exponent of the least positive number.
    fn least_exponent(self) -> i32 {
        1 - self.bias as i32 - self.mantissa_bits as i32
    }

    /// For every format but one with `PowersOfTwo`.
    pub fn decoder(self) -> impl Fn(u8) -> f32 {
        const NO_CODE: u32 = u32::MAX;
        let (sign_bit, largest, rebias) = (self.sign_bit(), self.largest(), self.rebias());
        let (least_normal, widening) = (1 << self.mantissa_bits, 23 - self.mantissa_bits as u32);
        let least = power_of_two(self.least_exponent());
        let infinity = if self.specials == Specials::Ieee { largest + 1 } else { NO_CODE };
        let lone_nan = if self.specials == Specials::NanAtNegativeZero { sign_bit } else { NO_CODE };
        move |code| {
            let (code, magnitude) = (code as u32, code as u32 & (sign_bit - 1));
            let (subnormal, normal) = ((magnitude as i32 as f32 * least).to_bits(), (magnitude << widening) + rebias);
            let finite = if magnitude < least_normal { subnormal } else { normal };
            let special = if magnitude == infinity { f32::INFINITY.to_bits() } else { f32::NAN.to_bits() };
            let bits = if (magnitude > largest) | (code == lone_nan) { special } else { finite };
            f32::from_bits(bits | if code & sign_bit == 0 { 0 } else { 1 << 31 })
        }
    }

    /// Rounds to the nearest code, ties to even. For every format but one with `PowersOfTwo`.
    pub fn encoder(self) -> impl Fn(f32) -> u8 {
        let (sign_bit, largest, rebias) = (self.sign_bit(), self.largest(), self.rebias());
        let dropped = 23 - self.mantissa_bits as u32;
        // A float32 near this has the spacing of the format's subnormals, so adding it does the rounding.
        let anchor = power_of_two(self.least_exponent() + 23);
        let overflow = if self.specials == Specials::None { largest } else { largest + 1 };
        let quiet = if self.specials == Specials::Ieee { 1 << (self.mantissa_bits - 1) } else { 0 };
        let (positive_nan, negative_nan) = match self.specials {
            Specials::None => (sign_bit, 0),
            _ => (overflow | quiet, overflow | quiet | sign_bit),
        };
        let least_signed = (self.specials == Specials::NanAtNegativeZero) as u32;
        move |value| {
            let (magnitude, negative) = (value.abs().to_bits(), value.is_sign_negative());
            let subnormal = (value.abs() + anchor).to_bits().wrapping_sub(anchor.to_bits());
            let normal = round_off(magnitude.wrapping_sub(rebias), dropped).min(overflow);
            let code = if magnitude < rebias + (1 << 23) { subnormal } else { normal };
            let number = code | if negative & (code >= least_signed) { sign_bit } else { 0 };
            let nan = if negative { negative_nan } else { positive_nan };
            (if value.is_nan() { nan } else { number }) as u8
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dtype::{DType, Encoding};

    #[test]
    fn every_number_survives_a_round_trip() {
        for dtype in DType::ALL {
            let Encoding::Mini(format) = dtype.encoding() else { continue };
            for code in (0..(2 * format.sign_bit()).min(256)).map(|code| code as u8) {
                if format.specials == Specials::PowersOfTwo {
                    assert_eq!(encode_power_of_two(decode_power_of_two(code)), code);
                } else {
                    let value = format.decoder()(code);
                    assert!(value.is_nan() || format.encoder()(value) == code, "{dtype} code {code}");
                }
            }
        }
    }
}
