//! float16 and bfloat16 to and from float32, without a branch, so that loops over them vectorise.

const FLOAT_INFINITY: u32 = 255 << 23;
/// What separates a float32's biased exponent from a float16's.
const REBIAS: u32 = (127 - 15) << 23;
/// The least normal float16, as the bits of a float32.
const LEAST_NORMAL: u32 = REBIAS + (1 << 23);

pub fn widen_half(bits: u16) -> f32 {
    let magnitude = (bits as u32 & 0x7fff) << 13;
    let subnormal = (f32::from_bits(magnitude + LEAST_NORMAL) - f32::from_bits(LEAST_NORMAL)).to_bits();
    let finite = if magnitude < 1 << 23 { subnormal } else { magnitude + REBIAS };
    let wide = if magnitude >= 31 << 23 { magnitude | FLOAT_INFINITY } else { finite };
    f32::from_bits(wide | ((bits as u32 & 0x8000) << 16))
}

/// Drops the lowest bits, rounding to nearest with ties to even. A carry moves on into the exponent.
pub fn round_off(bits: u32, dropped: u32) -> u32 {
    bits.wrapping_add((1 << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped
}

pub fn narrow_half(value: f32) -> u16 {
    let magnitude = value.abs().to_bits();
    // A float32 near 0.5 has the spacing of float16's subnormals, so the addition does the rounding.
    let subnormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = round_off(magnitude.wrapping_sub(REBIAS), 13).min(0x7c00);
    let number = if magnitude < LEAST_NORMAL { subnormal } else { normal };
    let narrow = if magnitude > FLOAT_INFINITY { 0x7e00 } else { number };
    (narrow | ((value.to_bits() >> 16) & 0x8000)) as u16
}

pub fn widen_bfloat(bits: u16) -> f32 {
    f32::from_bits((bits as u32) << 16)
}

pub fn narrow_bfloat(value: f32) -> u16 {
    let bits = value.to_bits();
    let nan = ((bits >> 16) & 0x8000) | 0x7fc0;
    (if value.is_nan() { nan } else { round_off(bits, 16) }) as u16
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;

    #[test]
    fn every_float16_widens_as_in_the_half_crate() {
        for bits in 0..=u16::MAX {
            let (ours, theirs) = (widen_half(bits), f16::from_bits(bits).to_f32());
            assert!(ours.to_bits() == theirs.to_bits() || (ours.is_nan() && theirs.is_nan()), "{bits:#x}");
        }
    }

    #[test]
    fn ties_and_their_neighbours_narrow_as_in_the_half_crate() {
        for tie in (0..=u32::MAX).step_by(1 << 12) {
            let values = [tie.wrapping_sub(1), tie, tie + 1].map(f32::from_bits);
            for value in values.into_iter().filter(|value| !value.is_nan()) {
                assert_eq!(narrow_half(value), f16::from_f32(value).to_bits(), "{value:e}");
                assert_eq!(narrow_bfloat(value), bf16::from_f32(value).to_bits(), "{value:e}");
            }
        }
    }
}
