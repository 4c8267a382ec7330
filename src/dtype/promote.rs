//! PyTorch's type promotion, extended to the dtypes that it cannot promote.

use super::{Category, DType, Encoding};

/// The smallest dtype that holds the values of both, within the higher of their categories.
pub fn promote(a: DType, b: DType) -> DType {
    if a == b {
        return a;
    }
    if a.category() != b.category() {
        return if a.category() > b.category() { a } else { b };
    }
    let (narrow, wide) = if a.bits() <= b.bits() { (a, b) } else { (b, a) };
    if a.is_float() {
        let too_wide_for_half = narrow == DType::F8E8M0Fnu && wide == DType::F16;
        let holds_both = wide.bits() >= 16 && wide.bits() > narrow.bits() && !too_wide_for_half;
        return if holds_both { wide } else { DType::F32 };
    }
    if a.encoding() == b.encoding() {
        return wide;
    }
    let (signed, unsigned) = if a.encoding() == Encoding::Signed { (a, b) } else { (b, a) };
    let bits = signed.bits().max(2 * unsigned.bits());
    let fits = |dtype: &DType| dtype.encoding() == Encoding::Signed && dtype.bits() == bits;
    DType::ALL.iter().copied().find(fits).unwrap_or(DType::I64)
}

/// How much say an operand has in promotion, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Number,
    ZeroDim,
    Dimensioned,
}

/// The dtype in which operands meet. One of lower priority counts only if its category is higher.
pub fn result_type(operands: impl Iterator<Item = (DType, Priority)>) -> DType {
    let mut by_priority: [Option<DType>; 3] = [None; 3];
    for (dtype, priority) in operands {
        let slot = &mut by_priority[priority as usize];
        *slot = Some(slot.map_or(dtype, |seen| promote(seen, dtype)));
    }
    let defer = |lower: DType, higher: DType| if lower.category() > higher.category() { lower } else { higher };
    by_priority.into_iter().flatten().reduce(defer).unwrap_or(DType::F32)
}

impl Category {
    /// The dtype that a plain number of this category stands for.
    pub fn default_dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::Integer => DType::I64,
            Self::Float => DType::F32,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use DType::*;

    #[test]
    fn pairs_follow_pytorch() {
        for (a, b, expected) in
            [(U8, I8, I16), (U8, I32, I32), (Bool, U8, U8), (I64, F16, F16), (F16, BF16, F32), (F32, F64, F64)]
        {
            assert_eq!(promote(a, b), expected);
        }
    }

    #[test]
    fn promotion_is_symmetric() {
        for &a in DType::ALL {
            for &b in DType::ALL {
                assert_eq!(promote(a, b), promote(b, a), "{a} with {b}");
            }
        }
    }

    #[test]
    fn lower_priority_counts_only_with_a_higher_category() {
        let meet = |a, b| result_type([a, b].into_iter());
        assert_eq!(meet((I32, Priority::Dimensioned), (I64, Priority::ZeroDim)), I32);
        assert_eq!(meet((I32, Priority::Dimensioned), (F64, Priority::ZeroDim)), F64);
        assert_eq!(meet((F16, Priority::ZeroDim), (F32, Priority::Number)), F16);
    }
}
