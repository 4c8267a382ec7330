//! An op's arguments that are not tensors. They cross from JavaScript as a list of numbers.

use smallvec::SmallVec;

use crate::dtype::DType;
use crate::error::{Result, ensure, error};

/// A list of integers, encoded as its length and then its items.
pub type Ints = SmallVec<[isize; 6]>;

/// The numbers that are yet to be read.
pub struct Attributes<'a>(std::slice::Iter<'a, f64>);

impl<'a> Attributes<'a> {
    pub fn new(numbers: &'a [f64]) -> Self {
        Self(numbers.iter())
    }
}

pub trait Attribute: Sized {
    /// Tells the TypeScript generator the type and the encoding. A choice lists its names, each before a `|`.
    const KIND: &'static str;
    fn read(attributes: &mut Attributes) -> Result<Self>;
}

impl Attribute for f64 {
    const KIND: &'static str = "float";
    fn read(attributes: &mut Attributes) -> Result<Self> {
        attributes.0.next().copied().ok_or_else(|| error!(Value, "an argument is missing"))
    }
}

impl Attribute for bool {
    const KIND: &'static str = "bool";
    fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(f64::read(attributes)? != 0.0)
    }
}

fn to_integer(number: f64) -> Result<isize> {
    ensure!(number.trunc() == number, Value, "a size, dim or index must be a whole number");
    ensure!(
        number.abs() <= i32::MAX as f64,
        Value,
        "{} is past the limit of {} on sizes and indices",
        number as i64,
        i32::MAX
    );
    Ok(number as isize)
}

impl Attribute for isize {
    const KIND: &'static str = "int";
    fn read(attributes: &mut Attributes) -> Result<Self> {
        to_integer(f64::read(attributes)?)
    }
}

/// NaN stands for none.
impl Attribute for Option<isize> {
    const KIND: &'static str = "int?";
    fn read(attributes: &mut Attributes) -> Result<Self> {
        Some(f64::read(attributes)?).filter(|number| !number.is_nan()).map(to_integer).transpose()
    }
}

impl Attribute for Ints {
    const KIND: &'static str = "ints";
    fn read(attributes: &mut Attributes) -> Result<Self> {
        let mut items = Ints::new();
        for _ in 0..isize::read(attributes)? {
            items.push(isize::read(attributes)?);
        }
        Ok(items)
    }
}

/// The item of `items` whose position is the next number.
pub(super) fn read_choice<T: Copy>(attributes: &mut Attributes, items: &[T]) -> Result<T> {
    items.get(isize::read(attributes)? as usize).copied().ok_or_else(|| error!(Value, "no such choice"))
}

impl Attribute for DType {
    const KIND: &'static str = "dtype";
    fn read(attributes: &mut Attributes) -> Result<Self> {
        read_choice(attributes, DType::ALL)
    }
}

/// NaN stands for none.
impl Attribute for Option<DType> {
    const KIND: &'static str = "dtype?";
    fn read(attributes: &mut Attributes) -> Result<Self> {
        if attributes.0.as_slice().first().is_some_and(|number| number.is_nan()) {
            attributes.0.next();
            return Ok(None);
        }
        DType::read(attributes).map(Some)
    }
}

/// Declares an attribute that is one of a few strings in JavaScript.
macro_rules! choice {
    ($(#[$doc:meta])* $choice:ident { $($variant:ident $name:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $choice { $($variant),* }

        impl $crate::ops::Attribute for $choice {
            const KIND: &'static str = concat!($($name, "|"),*);
            fn read(attributes: &mut $crate::ops::Attributes) -> $crate::error::Result<Self> {
                $crate::ops::attributes::read_choice(attributes, &[$(Self::$variant),*])
            }
        }
    };
}
pub(super) use choice;
